import { afterEach, expect, test, vi } from 'vitest';
import { Timers } from '../../shared/hosts/kubernetes/timers.ts';

afterEach(() => vi.useRealTimers());

test('`ringBy` brings a timer forward, and never puts it off', () => {
  vi.useFakeTimers({ now: 0 });
  const rang = [];
  const timers = new Timers({ now: () => Date.now() }, () => rang.push(Date.now()));
  for (const due of [500, 100, 30_000]) timers.ringBy('sweep', due);
  vi.runAllTimers();
  expect(rang).toEqual([100]);
});
