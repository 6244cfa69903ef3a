import fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';
import { ServerClock } from '../../shared/kube/server-clock.ts';

const START = Date.UTC(2030, 0, 1);
afterEach(() => vi.restoreAllMocks());

function world(localSkew) {
  const it = { elapsed: 0, localSkew, serverSkew: 0, clock: new ServerClock() };
  const serverNow = () => START + it.elapsed + it.serverSkew;
  vi.spyOn(performance, 'now').mockImplementation(() => it.elapsed);
  vi.spyOn(Date, 'now').mockImplementation(() => START + it.elapsed + it.localSkew);
  return Object.assign(it, {
    error: () => it.clock.now() - serverNow(),
    ask(after) {
      it.elapsed += after;
      const sentAt = it.elapsed;
      it.elapsed += 5;
      const date = new Date(serverNow()).toUTCString();
      it.elapsed += 5;
      it.clock.learn(date, sentAt);
      return it.error();
    },
  });
}

const gaps = fc.array(fc.nat(2000), { minLength: 1, maxLength: 30 });
const skew = fc.oneof(fc.integer({ min: -3000, max: 3000 }), fc.integer({ min: -1e11, max: 1e11 }));
const check = (...parts) => fc.assert(fc.property(...parts), { seed: 1, numRuns: 50 });

test("a clock that agrees with the server's is followed exactly", () =>
  check(gaps, (gaps) => {
    const it = world(0);
    expect(gaps.map(it.ask)).toEqual(gaps.map(() => 0));
  }));

test('one answer brings any clock within a second, and later ones only bring it closer', () =>
  check(skew, gaps, (skew, gaps) => {
    const errors = gaps.map(world(skew).ask).map(Math.abs);
    expect(errors[0]).toBeLessThan(1020);
    for (const [index, error] of errors.slice(1).entries()) expect(error).toBeLessThanOrEqual(errors[index] + 2);
  }));

test("a step of this machine's clock does no harm, even before the next answer", () =>
  check(skew, (step) => {
    const it = world(0);
    for (let count = 0; count < 20; count++) it.ask(40);
    it.localSkew = step;
    expect(Math.abs(it.error())).toBeLessThan(70);
    it.localSkew = 0;
    expect(it.error()).toBe(0);
  }));

test("a step of the server's clock is followed at the next answer", () =>
  check(skew, skew, gaps, (skew, step, gaps) => {
    const it = world(skew);
    gaps.forEach(it.ask);
    it.serverSkew = step;
    expect(Math.abs(it.ask(1))).toBeLessThan(1020);
  }));
