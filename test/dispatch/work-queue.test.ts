import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Lru } from '../../shared/dispatch/lru.ts';
import { Lanes } from '../../shared/dispatch/queue/lanes.ts';
import { MAX_CANDIDATES, mergeRequests } from '../../shared/dispatch/queue/queued-request.ts';
import { WorkQueue } from '../../shared/dispatch/queue/work-queue.ts';

const LANES = ['edit', 'change', 'timer', 'backlog'];
const range = (count) => [...Array(count).keys()];
const take = (lanes, count) => range(count).map(() => lanes.take());

describe('the lanes', () => {
  test('an edit goes ahead of all that waits', () => {
    const lanes = new Lanes();
    for (const lane of LANES.slice(1)) for (const n of range(100)) lanes.add(lane, '', `${lane} ${n}`);
    take(lanes, 7);
    lanes.add('edit', '', 'edited');
    expect(lanes.take()).toBe('edited');
  });

  test('while all are full, edits get three turns in four and the others share the rest', () => {
    const lanes = new Lanes();
    for (const lane of LANES) for (const n of range(100)) lanes.add(lane, '', `${lane} ${n}`);
    const taken = take(lanes, 120);
    expect(LANES.map((lane) => taken.filter((key) => key.startsWith(lane)).length)).toEqual([90, 10, 10, 10]);
  });

  test('a namespace with many parents does not hold up one with few', () => {
    const lanes = new Lanes();
    for (const n of range(100)) lanes.add('edit', 'big', `big/${n}`);
    lanes.add('edit', 'small', 'small/0');
    expect(take(lanes, 3)).toEqual(['big/0', 'small/0', 'big/1']);
  });

  test('a key that stands in two lanes goes once, at the first of its turns', () => {
    const lanes = new Lanes();
    for (const key of 'abc') lanes.add('backlog', '', key);
    lanes.add('edit', '', 'c');
    expect(take(lanes, 4)).toEqual(['c', 'a', 'b', undefined]);
  });

  test('whatever else arrives, the first of a lane waits for at most eleven others', () => {
    const arrivals = fc.array(fc.array(fc.constantFrom(...LANES), { maxLength: 4 }), { minLength: 40, maxLength: 40 });
    const property = fc.property(fc.constantFrom(...LANES), arrivals, fc.nat(20), (ours, batches, start) => {
      const lanes = new Lanes();
      const taken = batches.map((batch, turn) => {
        for (const [n, lane] of batch.entries()) if (lane !== ours) lanes.add(lane, '', `${turn} ${n}`);
        if (turn === start) lanes.add(ours, '', 'ours');
        return lanes.take();
      });
      expect(taken.slice(start, start + (ours === 'edit' ? 1 : 12))).toContain('ours');
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
  });
});

describe('the queue', () => {
  test('requests that wait for one key share one promise', () => {
    const queue = new WorkQueue(1, () => new Promise(() => {}));
    queue.add('busy', {});
    expect(new Set(range(1000).map((n) => queue.add('a', {}, { lane: LANES[n % 4] }))).size).toBe(1);
  });

  test('each request is served once, by a run that begins after it, within the concurrency and alone for its key', async () => {
    const step = fc.oneof(
      fc.record({ key: fc.constantFrom(...'abcde'), lane: fc.constantFrom(...LANES) }),
      fc.record({ finish: fc.nat(), fails: fc.boolean() }),
    );
    const steps = fc.array(step, { maxLength: 60, size: 'max' });
    const property = fc.asyncProperty(fc.integer({ min: 1, max: 3 }), steps, async (concurrency, steps) => {
      const [running, served, unfinished] = [[], [], new Set()];
      const work = ({ key, ids }) =>
        new Promise((resolve, reject) => {
          served.push(...ids);
          running.push({ key, end: (fails) => (fails ? reject : resolve)(ids) });
        });
      const queue = new WorkQueue(concurrency, work, (a, b) => ({ key: a.key, ids: [...a.ids, ...b.ids] }));
      const finishing = steps.map(() => ({ finish: 0 }));
      for (const [id, { key, lane, finish, fails }] of [...steps, ...finishing].entries()) {
        const settle = (ids) => ids.includes(id) && unfinished.delete(id);
        if (key) unfinished.add(id);
        if (key) queue.add(key, { key, ids: [id] }, { lane }).then(settle, settle);
        else running.splice(finish % running.length, 1)[0]?.end(fails);
        await setImmediate();
        const wanted = new Set([...unfinished].map((each) => steps[each].key));
        expect(new Set(running.map((run) => run.key)).size).toBe(running.length);
        expect(running.length).toBe(Math.min(concurrency, wanted.size));
      }
      expect(served.toSorted((a, b) => a - b)).toEqual(steps.flatMap(({ key }, id) => (key ? id : [])));
      expect(unfinished.size).toBe(0);
    });
    await fc.assert(property, { seed: 2, numRuns: 60 });
  });
});

describe('merged requests', () => {
  const naming = (name) => ({
    name: 'parent',
    cause: name,
    lane: 'change',
    candidates: [{ apiVersion: 'v1', kind: 'ConfigMap', name }],
  });

  test('name a child once, however often it changed', () => {
    const { candidates, thorough } = range(200)
      .map(() => naming('a'))
      .reduce(mergeRequests);
    expect([candidates.length, thorough]).toEqual([1, false]);
  });

  test('ask for a search where they would name too many', () => {
    const { candidates, thorough } = range(200)
      .map((n) => naming(`${n}`))
      .reduce(mergeRequests);
    expect([candidates.length, thorough]).toEqual([MAX_CANDIDATES, true]);
  });

  test('give an edit as the cause, and keep what the other asked for', () => {
    const sweep = { name: 'parent', cause: 'sweep', lane: 'backlog', thorough: true };
    const edit = { name: 'parent', cause: 'edit', lane: 'edit' };
    expect(mergeRequests(sweep, edit)).toMatchObject({ cause: 'edit', thorough: true });
  });
});

test('an Lru drops what was least recently used, by weight', () => {
  const lru = new Lru(6, { weigh: (text) => text.length });
  for (const key of 'abc') lru.set(key, 'xx');
  lru.get('a');
  lru.set('d', 'xxx');
  expect([...lru.keys()]).toEqual(['a', 'd']);
});
