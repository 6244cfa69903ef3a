import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { WatchedStore } from '../../shared/dispatch/informer/watched-store.ts';
import { hasLabels } from '../../shared/kube/labels.ts';
import { refOf } from '../../shared/kube/objects.ts';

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

function list(store, spec, version, objects = []) {
  store.onListStart(spec);
  for (const object of objects) store.onObject(spec, 'list', object);
  store.onSynced(spec, `${version}`);
}

/** Listed at version 10. */
function storeOf(objects, specs = [CHILDREN], budget = 1e6) {
  const store = new WatchedStore([PARENTS, ...specs], budget);
  list(store, PARENTS, 10);
  for (const spec of specs) list(store, spec, 10, objects);
  return store;
}

describe('what it serves', () => {
  test('a copy of what a watch delivered', () => {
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
    for (const step of [() => store.put(at(5)), () => store.onObject(spec, 'update', at(11)), () => store.put(at(5))]) {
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
    store.put(live);
    expect([store.get(refOf(live)), store.get(REF)]).toEqual([undefined, undefined]);
  });

  test('nothing during a gap or a list', () => {
    const store = storeOf([at(5)]);
    store.onError(CHILDREN);
    expect(versionIn(store)).toBeUndefined();
    store.onSynced(CHILDREN, '10');
    expect(versionIn(store)).toBe('5');
    store.onListStart(CHILDREN);
    store.onObject(CHILDREN, 'list', at(5));
    expect(versionIn(store)).toBeUndefined();
  });

  test('what was used last, within its budget, and no single object that would take much of it', () => {
    const objects = [...Array(100).keys()].map((n) => at(5, { name: `${100 + n}` }));
    const large = at(6, { name: 'large', data: { value: 'x'.repeat(1000) } });
    const store = storeOf([...objects, large], [CHILDREN], 20 * JSON.stringify(objects[0]).length);
    expect([...objects, large].filter((one) => store.get(refOf(one)))).toEqual(objects.slice(80));
    store.put(objects[0]);
    expect(store.get(refOf(objects[0]))).toEqual(objects[0]);
  });

  test('lower versions, once a list shows that etcd has gone back in time', () => {
    const store = storeOf([at(5), at(9, { name: 'b' })]);
    store.put(at(20));
    store.evict(REF);
    list(store, CHILDREN, 4, [at(3)]);
    expect([versionIn(store), versionIn(store, { ...REF, name: 'b' })]).toEqual(['3', undefined]);
  });
});

describe('what was deleted does not come back', () => {
  test('with a late answer', () => {
    const store = storeOf([]);
    store.put(at(5));
    expect(versionIn(store)).toBeUndefined();
  });

  test('with a late event, though it had not been seen before', () => {
    const store = storeOf([]);
    store.evict(REF);
    store.onObject(CHILDREN, 'add', at(11));
    expect(versionIn(store)).toBeUndefined();
  });

  test('but its successor is held, and outlasts the news of that deletion', () => {
    const store = storeOf([at(5)]);
    store.evict(REF);
    store.put(at(12));
    store.onObject(CHILDREN, 'delete', at(11));
    expect(versionIn(store)).toBe('12');
  });
});

describe('a fenced mark', () => {
  const changed = (version) => at(version, { data: { value: 'second' } });
  const update = (store, live) => store.onObject(CHILDREN, 'update', live);

  test.each([
    ['outlasts a new status', true, (store) => update(store, at(12, { status: { ready: true } }))],
    ['outlasts the event of our own write', true, (store) => update(store, at(11))],
    [
      'outlasts the news of a status from a second watch',
      true,
      (store) => [READS, CHILDREN].map((spec) => store.onObject(spec, 'update', at(12))),
    ],
    ['goes with the content', false, (store) => update(store, changed(12))],
    ['does not return with the content', false, (store) => [changed(12), at(13)].map((live) => update(store, live))],
    ['goes with a read that may have skipped versions', false, (store) => store.put(at(13))],
    ['goes with a conflict', false, (store) => store.evict(REF)],
    ['goes with a list of its kind', false, (store) => list(store, CHILDREN, 12, [at(11)])],
    ['goes with a list of the parents', false, (store) => list(store, PARENTS, 12)],
  ])('%s', (_, expected, happen) => {
    const store = storeOf([], [CHILDREN, READS]);
    store.put(at(11));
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

// One object, which others write and delete. Two watches lag behind its history, and answers arrive late and in any order.
test('in any order of events and answers it never goes back, is right once the watches catch up, and marks no later content', () => {
  const watch = fc.constantFrom(0, 1);
  const step = fc.oneof(
    fc.record({ write: fc.constantFrom('x', 'y'), isOurs: fc.constantFrom(true, true, true, false) }),
    fc.record({ deliver: watch }),
    fc.record({ deliver: watch }),
    fc.record({ relist: watch }),
    fc.record({ answer: fc.nat() }),
    fc.constantFrom({ read: true }, { read: true }, { remove: true }, { mark: true }),
  );
  let hits = 0;
  const property = fc.property(fc.array(step, { maxLength: 50, size: 'max' }), (steps) => {
    const specs = [CHILDREN, READS];
    const store = storeOf([], specs);
    const [lagging, answers, history] = [[[], []], [], []];
    let [live, version, newest, marked] = [undefined, 10, 0, 0];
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
    const deliver = (n) => lagging[n].length > 0 && store.onObject(specs[n], ...lagging[n].shift());

    for (const { write, isOurs, deliver: from, relist, answer, read, remove, mark } of steps) {
      if (write) become(at(++version, { labels: isOurs ? OURS : {}, data: { value: write } }));
      if (remove && live && ++version) become(undefined);
      if (from !== undefined) deliver(from);
      if (read && live) answers.push(live);
      if (read && !live) store.evict(REF);
      for (const late of answer === undefined ? [] : answers.splice(answer % answers.length, 1)) {
        store.put(late);
        newest = Math.max(newest, Number(late.metadata.resourceVersion));
      }
      if (relist !== undefined) {
        lagging[relist] = [];
        list(store, specs[relist], version, isSeenBy(specs[relist], live) ? [live] : []);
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
    for (const late of answers) store.put(late);
    expect([undefined, live]).toContainEqual(store.get(REF));
  });
  fc.assert(property, { seed: 3, numRuns: 1500 });
  expect(hits).toBeGreaterThan(1000);
});
