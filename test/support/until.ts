import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until `check` returns something truthy, and returns that. A throw fails at once. The limit only bounds a hang. */
export async function until<T>(check: () => T | Promise<T>, what = String(check), timeoutMs = 90_000) {
  const deadline = performance.now() + timeoutMs;
  while (performance.now() < deadline) {
    const value = await check();
    if (value) return value;
    await sleep(100);
  }
  throw new Error(`Gave up waiting for: ${what}`);
}

/** As `until`, for a request that may be refused until a server, a kind or a right is there. Assertions still fail at once. */
export async function untilAccepted<T>(request: () => Promise<T>, what = String(request), timeoutMs?: number) {
  let refusal: unknown;
  const notYet = (error: Error) => {
    if (error.name === 'AssertionError') throw error;
    refusal = error;
  };
  return until(() => request().catch(notYet), what, timeoutMs).catch((error) => {
    throw Object.assign(error, { cause: error.cause ?? refusal });
  });
}
