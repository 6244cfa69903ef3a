import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { WatchedStore } from '../../shared/dispatch/informer/watched-store.ts';
import { hasLabels } from '../../shared/kube/labels.ts';
import { refOf } from '../../shared/kube/objects.ts';
import { nextInSequence } from '../../shared/reconcile/context/sequence.ts';

const TYPE = { apiVersion: 'v1', kind: 'ConfigMap' };
const OURS = { function: 'ours' };
const PARENTS = { role: 'parents', type: { apiVersion: 'a.dev/v1', kind: 'App' }, labels: {}, isWhole: true };
const CHILDREN = { role: 'children', type: TYPE, namespace: 'shop', labels: OURS, isWhole: true };
const READS = { role: 'reads', type: TYPE, namespace: 'shop', labels: {}, isWhole: false };

const at = (version, { name = 'a', namespace = 'shop', labels = OURS, ...fields } = {}) => ({
  ...TYPE,
  metadata: { namespace, name, uid: name, resourceVersion: `${version}`, labels },
  data: { value: 'first' },
  ...fields,
});
const REF = refOf(at(1));
const versionIn = (store, ref = REF) => store.get(ref)?.metadata.resourceVersion;

function start(store, spec, version) {
  store.onStart(spec);
  store.onSynced(spec, `${version}`);
}

/** The answer to a request that is sent now. Call the result when it arrives. */
function ask(store, live) {
  const askedAt = nextInSequence();
  return () => store.put(live, askedAt);
}
const put = (store, live) => ask(store, live)();

/** Watching from version 10, and then swept. */
function storeOf(objects, specs = [CHILDREN], ...bounds) {
  const store = new WatchedStore([PARENTS, ...specs], bounds[0] ?? 1e6, bounds[1]);
  for (const spec of [PARENTS, ...specs]) start(store, spec, 10);
  for (const object of objects) store.offer(object, nextInSequence());
  return store;
}

describe('what it serves', () => {
  test('a copy of what it was given', () => {
    const store = storeOf([at(5)]);
    store.get(REF).data.value = 'changed';
    expect(store.get(REF)).toEqual(at(5));
  });

  test.each([
    ['a Secret', { ...CHILDREN, isWhole: false }],
    ['a kind that is read', { ...READS, isWhole: true }],
  ])('of %s, only the body from a put, until its version moves', (_, spec) => {
    const store = storeOf([at(5)], [spec]);
    const seen = [versionIn(store)];
    for (const step of [
      () => put(store, at(5)),
      () => store.onChange(spec, 'update', at(11)),
      () => put(store, at(5)),
    ]) {
      step();
      seen.push(versionIn(store));
    }
    expect(seen).toEqual([undefined, '5', undefined, undefined]);
  });

  test.each([
    ['outside the selector', at(11, { labels: {} })],
    ['in another namespace', at(11, { namespace: 'other' })],
    ['in another version', at(11, { apiVersion: 'v2' })],
    ['of a kind that is not watched', at(11, { kind: 'Pod' })],
    ['with a version that is no number', at('abc')],
    ['that is too deep to turn into text', at(11, { data: JSON.parse(`${'['.repeat(9000)}${']'.repeat(9000)}`) })],
  ])('nothing %s', (_, live) => {
    const store = storeOf([]);
    put(store, live);
    expect([store.get(refOf(live)), store.get(REF)]).toEqual([undefined, undefined]);
  });

  test('nothing during a gap, and nothing from before its watch started anew', () => {
    const store = storeOf([at(5)]);
    store.onError(CHILDREN);
    expect(versionIn(store)).toBeUndefined();
    store.onSynced(CHILDREN, '10');
    expect(versionIn(store)).toBe('5');
    const answer = ask(store, at(5));
    start(store, CHILDREN, 12);
    answer();
    expect(versionIn(store)).toBeUndefined();
  });

  const numbered = [...Array(100).keys()].map((n) => at(100 + n, { name: `${100 + n}` }));
  const budget = 20 * JSON.stringify(numbered[0]).length;
  const heldBy = (store, objects) => objects.filter((one) => store.get(refOf(one)));

  test('what was used last, within its budget, and no single object that would take much of it', () => {
    const large = at(300, { name: 'large', data: { value: 'x'.repeat(1000) } });
    const store = storeOf([], [CHILDREN], budget);
    for (const live of [...numbered, large]) store.onChange(CHILDREN, 'add', live);
    expect(heldBy(store, [...numbered, large])).toEqual(numbered.slice(80));
    put(store, numbered[0]);
    expect(store.get(refOf(numbered[0]))).toEqual(numbered[0]);
  });

  test('of a sweep, only what pushes nothing out', () => {
    expect(heldBy(storeOf(numbered, [CHILDREN], budget), numbered)).toEqual(numbered.slice(0, 19));
  });

  test('what has only lost the labels of one watch, once it is read again', () => {
    const store = storeOf([at(5)], [CHILDREN, READS]);
    store.onChange(CHILDREN, 'delete', at(11));
    put(store, at(11, { labels: {} }));
    expect(versionIn(store)).toBe('11');
  });

  test("events after etcd has gone back in time, while another namespace's old versions are dropped", () => {
    const other = { ...CHILDREN, namespace: 'other' };
    const store = storeOf([], [CHILDREN, other], budget);
    for (const live of numbered) put(store, { ...live, metadata: { ...live.metadata, namespace: 'other' } });
    start(store, CHILDREN, 4);
    for (const live of [at(5, { name: 'b' }), at(6, { name: 'c' }), at(7)]) store.onChange(CHILDREN, 'add', live);
    expect(versionIn(store)).toBe('7');
  });

  test('lower versions, once a new watch shows that etcd has gone back in time', () => {
    const store = storeOf([at(5), at(9, { name: 'b' })]);
    put(store, at(20));
    store.evict(REF);
    start(store, CHILDREN, 4);
    store.onChange(CHILDREN, 'update', at(5));
    expect([versionIn(store), versionIn(store, { ...REF, name: 'b' })]).toEqual(['5', undefined]);
  });
});

describe('what was deleted does not come back', () => {
  test.each([
    ['', 0],
    [', though the deletion has been forgotten', 5],
  ])('with a late answer%s', (_, others) => {
    const store = storeOf([], [CHILDREN], 1e6, 3);
    const answer = ask(store, at(5));
    store.onChange(CHILDREN, 'delete', at(11));
    for (let n = 0; n < others; n++) store.onChange(CHILDREN, 'delete', at(12 + n, { name: `other-${n}` }));
    answer();
    expect(versionIn(store)).toBeUndefined();
  });

  test('with an answer that a later one has overtaken', () => {
    const store = storeOf([]);
    const answer = ask(store, at(5));
    store.evict(REF);
    answer();
    expect(versionIn(store)).toBeUndefined();
  });

  test('with a late event, though it had not been seen before', () => {
    const store = storeOf([]);
    store.evict(REF);
    store.onChange(CHILDREN, 'add', at(11));
    expect(versionIn(store)).toBeUndefined();
  });

  test('but its successor is held, and outlasts the news of that deletion', () => {
    const store = storeOf([at(5)]);
    store.evict(REF);
    put(store, at(12));
    store.onChange(CHILDREN, 'delete', at(11));
    expect(versionIn(store)).toBe('12');
  });
});

describe('a fenced mark', () => {
  const changed = (version) => at(version, { data: { value: 'second' } });
  const update = (store, live) => store.onChange(CHILDREN, 'update', live);

  test.each([
    ['outlasts a new status', true, (store) => update(store, at(12, { status: { ready: true } }))],
    ['outlasts the event of our own write', true, (store) => update(store, at(11))],
    [
      'outlasts the news of a status from a second watch',
      true,
      (store) => [READS, CHILDREN].map((spec) => store.onChange(spec, 'update', at(12))),
    ],
    ['goes with the content', false, (store) => update(store, changed(12))],
    ['does not return with the content', false, (store) => [changed(12), at(13)].map((live) => update(store, live))],
    ['goes with a read that may have skipped versions', false, (store) => put(store, at(13))],
    ['goes with a conflict', false, (store) => store.evict(REF)],
    ['goes with a new watch of its kind', false, (store) => [start(store, CHILDREN, 12), put(store, at(11))]],
    ['goes with a new watch of the parents', false, (store) => start(store, PARENTS, 12)],
  ])('%s', (_, expected, happen) => {
    const store = storeOf([], [CHILDREN, READS]);
    put(store, at(11));
    store.markFenced(at(11), 'parent');
    expect([store.isFenced(at(11), 'parent'), store.isFenced(at(11), 'namesake')]).toEqual([true, false]);
    happen(store);
    expect(store.isFenced(store.get(REF) ?? at(11), 'parent')).toBe(expected);
  });

  test('is not set for content that has been replaced meanwhile', () => {
    const store = storeOf([at(5)]);
    update(store, changed(11));
    store.markFenced(at(5), 'parent');
    expect(store.isFenced(changed(11), 'parent')).toBe(false);
  });
});

// One object, which others write and delete. Two watches lag behind its history, answers arrive late and in any order, and
// crowds of other objects make the store forget it.
test('in any order of events and answers it never goes back, is right once the watches catch up, and marks no later content', () => {
  const watch = fc.constantFrom(0, 1);
  const step = fc.oneof(
    fc.record({ write: fc.constantFrom('x', 'y'), isOurs: fc.constantFrom(true, true, true, false) }),
    fc.record({ deliver: watch }),
    fc.record({ deliver: watch }),
    fc.record({ relist: watch }),
    fc.record({ answer: fc.nat() }),
    fc.constantFrom({ read: true }, { read: true }, { remove: true }, { mark: true }, { crowd: true }),
  );
  let hits = 0;
  const property = fc.property(fc.array(step, { maxLength: 50, size: 'max' }), (steps) => {
    const specs = [CHILDREN, READS];
    const store = storeOf([], specs, 16 * 200, 2);
    const [lagging, answers, history] = [[[], []], [], []];
    let [live, version, newest, marked, others] = [undefined, 10, 0, 0, 0];
    const isSeenBy = (spec, object) => !!object && hasLabels(object.metadata.labels, spec.labels);
    const become = (next) => {
      for (const [n, spec] of specs.entries()) {
        const last = live && { ...live, metadata: { ...live.metadata, resourceVersion: `${version}` } };
        if (isSeenBy(spec, next)) lagging[n].push([isSeenBy(spec, live) ? 'update' : 'add', next]);
        else if (isSeenBy(spec, live)) lagging[n].push(['delete', last]);
      }
      history.push({ version, content: JSON.stringify([next?.data, next?.metadata.labels]) });
      live = next;
    };
    const deliver = (n) => lagging[n].length > 0 && store.onChange(specs[n], ...lagging[n].shift());

    for (const { write, isOurs, deliver: from, relist, answer, read, remove, mark, crowd } of steps) {
      if (write) become(at(++version, { labels: isOurs ? OURS : {}, data: { value: write } }));
      if (remove && live && ++version) become(undefined);
      if (from !== undefined) deliver(from);
      if (read && live) answers.push({ version: Number(live.metadata.resourceVersion), arrive: ask(store, live) });
      if (read && !live) store.evict(REF);
      for (const late of answer === undefined ? [] : answers.splice(answer % answers.length, 1)) {
        late.arrive();
        newest = Math.max(newest, late.version);
      }
      for (let n = 0; crowd && n < 30; n++)
        put(store, at(1, { name: `${others++}`, namespace: n < 3 ? 'other' : 'shop' }));
      if (relist !== undefined) {
        lagging[relist] = [];
        start(store, specs[relist], version);
      }
      const held = store.get(REF);
      if (!held) continue;
      hits++;
      const served = Number(held.metadata.resourceVersion);
      expect(served).toBeGreaterThanOrEqual(newest);
      newest = served;
      if (mark) store.markFenced(held, 'parent');
      if (mark) marked = served;
      const since = history.filter((one) => one.version >= marked && one.version <= served);
      if (store.isFenced(held, 'parent')) expect(new Set(since.map(({ content }) => content)).size).toBe(1);
    }
    for (const n of [0, 1]) while (deliver(n) !== false);
    for (const late of answers) late.arrive();
    expect([undefined, live]).toContainEqual(store.get(REF));
  });
  fc.assert(property, { seed: 3, numRuns: 1500 });
  expect(hits).toBeGreaterThan(1000);
});
