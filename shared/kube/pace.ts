import { setImmediate } from 'node:timers/promises';

const TURN_MS = 4;

/**
 * For work on a long list, which would otherwise never leave the microtask queue, and keep an edit from being heard.
 * Call the result before each item. Every few milliseconds it gives a promise to wait for.
 */
export function pacer(): () => Promise<void> | undefined {
  let end = performance.now() + TURN_MS;
  let pause: Promise<void> | undefined;
  return () => {
    if (performance.now() < end) return undefined;
    pause ??= setImmediate().then(() => {
      pause = undefined;
      end = performance.now() + TURN_MS;
    });
    return pause;
  };
}
