import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { FUNCTION_LABEL, ledgerAnnotationOf, PARENT_LABEL } from '../../shared/definition/names.ts';
import { fingerprintOf, relevanceOf } from '../../shared/dispatch/routing/fingerprint.ts';
import { ParentIndex } from '../../shared/dispatch/routing/parent-index.ts';
import { requestsIn, route } from '../../shared/dispatch/routing/route.ts';
import { refOf } from '../../shared/kube/objects.ts';
import { parentId } from '../../shared/reconcile/parent/identity.ts';
import { kind, object, thingFunction } from '../support/operator.ts';

const fn = thingFunction({ owns: [kind('ConfigMap')], reads: [kind('Secret')] });
const THING = { apiVersion: fn.resource.apiVersion, kind: 'Thing' };
const namespace = 'shop';

const thing = (name, { ledger = {}, status, metadata, ...fields } = {}) => ({
  ...THING,
  metadata: { namespace, name, uid: name, generation: 1, resourceVersion: '1', ...metadata },
  spec: {},
  status: { ...status, stillpoint: { revision: '1', ...ledger } },
  ...fields,
});
const inShop = (type, name, metadata) => object(type, name, { metadata: { namespace, ...metadata } });
const reading = (name, read) => thing(name, { ledger: { reads: [{ ...kind('Secret'), namespace, ...read }] } });
const changeOf = (live, operation = 'update') => ({ operation, ref: refOf(live), object: live });
const summary = (found) => requestsIn(found).map(({ name, lane }) => `${name} ${lane}`);

function indexOf(parents, options) {
  const index = new ParentIndex(fn, options);
  for (const parent of parents) index.set(parent);
  return index;
}

describe('a change', () => {
  const ownerReferences = [{ ...THING, name: 'a', uid: 'a', controller: true }];
  const index = indexOf([thing('a'), reading('b', { name: 'key' })]);
  const labelled = (name) => ({ [FUNCTION_LABEL]: name, [PARENT_LABEL]: parentId({ namespace, name: 'a' }) });

  test.each([
    ['of a parent is an edit', thing('a'), ['a edit']],
    ['of a child reaches its owner', inShop('ConfigMap', 'x', { ownerReferences }), ['a change']],
    ['of a restored child reaches it by label', inShop('ConfigMap', 'x', { labels: labelled(fn.name) }), ['a change']],
    [
      "of another function's child reaches nobody",
      inShop('ConfigMap', 'x', { labels: labelled('other'), ownerReferences }),
      [],
    ],
    ['of what was read reaches the reader', inShop('Secret', 'key'), ['b change']],
    ['of what nobody read reaches nobody', inShop('Secret', 'other'), []],
    ['in a namespace that is not served reaches nobody', thing('a', { metadata: { namespace: 'other' } }), []],
  ])('%s', (_, live, expected) => {
    expect(summary(route({ fn, watched: [namespace] }, changeOf(live), [index]))).toEqual(expected);
  });

  test('that only names a deleted child reaches the parent that lists it', () => {
    const ref = refOf(inShop('ConfigMap', 'x'));
    const index = indexOf([thing('a', { ledger: { children: [ref] } }), thing('b')], { withChildren: true });
    expect(summary(route({ fn }, { operation: 'delete', ref }, [index]))).toEqual(['a change']);
  });

  test('of an object that many read is a backlog', () => {
    const index = indexOf([...Array(50).keys()].map((n) => reading(`p${n}`, { name: 'key' })));
    const { dependants } = route({ fn }, changeOf(inShop('Secret', 'key')), [index]);
    expect(dependants.map(({ lane }) => lane)).toEqual(Array(50).fill('backlog'));
  });

  test('reaches exactly the parents whose latest reads it could alter', () => {
    const [name, team] = [fc.constantFrom('one', 'two'), fc.constantFrom('x', 'y')];
    const listed = fc.record({
      labels: fc.record({ team }),
      found: fc.option(fc.subarray(['shop/one', 'shop/two']), { nil: undefined }),
    });
    const read = fc.option(fc.oneof(fc.record({ name }), listed));
    const history = fc.array(fc.tuple(fc.constantFrom(...'abcd'), read), { maxLength: 12 });
    const property = fc.property(history, name, team, fc.boolean(), (history, name, team, isGone) => {
      const index = indexOf([]);
      for (const [parent, read] of history)
        read ? index.set(reading(parent, read)) : index.delete({ namespace, name: parent });
      const couldAlter = ({ name: asked, labels, found }) =>
        asked ? asked === name : !found || found.includes(`shop/${name}`) || (!isGone && labels.team === team);
      const expected = [...new Map(history)].flatMap(([parent, read]) => (read && couldAlter(read) ? parent : []));
      const change = changeOf(inShop('Secret', name, { labels: { team } }), isGone ? 'delete' : 'update');
      expect(
        requestsIn(route({ fn }, change, [index]))
          .map((one) => one.name)
          .sort(),
      ).toEqual(expected.sort());
    });
    fc.assert(property, { seed: 4, numRuns: 500 });
  });
});

describe('a new version of a parent', () => {
  const due = '2030-01-01T00:00:00.000Z';
  const failed = (attempts) => ({
    ledger: { attempts, due },
    status: { conditions: [{ type: 'Synced', status: 'False', message: `request ${attempts} failed` }] },
  });
  const between = (before, after, of = fn) => {
    const { isEdit, toItself, toOthers } = relevanceOf(fingerprintOf(of, before), fingerprintOf(of, after));
    return [isEdit && 'edit', toItself && 'itself', toOthers && 'others'].filter(Boolean).join(' ');
  };

  test.each([
    ['with another spec', {}, { spec: { n: 1 } }, 'edit itself others'],
    ['with another label', {}, { metadata: { labels: { a: 'b' } } }, 'edit itself others'],
    [
      'whose spec was changed and changed back',
      {},
      { metadata: { generation: 3 }, ledger: { due } },
      'edit itself others',
    ],
    ['with only another due time', {}, { ledger: { due } }, ''],
    ['with another status', {}, { status: { address: 'a' }, ledger: { due } }, 'others'],
    [
      'with another status, which its function reads',
      { ledger: { readsStatus: true } },
      { status: { address: 'a' }, ledger: { readsStatus: true, due } },
      'itself others',
    ],
    ['with a read newly on record', {}, { ledger: reading('a', { name: 'key' }).status.stillpoint }, 'itself'],
    ['whose ledger was wiped', {}, { ledger: { revision: undefined } }, 'itself'],
    ['that reports its first failure', {}, failed(1), 'others'],
    ['that reports a failure in other words', failed(1), failed(2), 'others'],
    ['that has recovered', failed(2), {}, 'others'],
  ])('%s concerns the right parents', (_, before, after, expected) => {
    expect(between(thing('a', before), thing('a', after))).toBe(expected);
  });

  test('of which only metadata is known is bookkeeping only if nobody else has written', () => {
    const annotated = (due, time) =>
      inShop('Secret', 'key', {
        annotations: { [ledgerAnnotationOf('other')]: JSON.stringify({ due }) },
        managedFields: [
          { manager: 'kubectl', time },
          { manager: 'stillpoint-other', time: due },
        ],
      });
    const later = [annotated('2', '1'), annotated('2', '2'), annotated('1', '1')];
    expect(later.map((after) => between(annotated('1', '1'), after))).toEqual(['', 'others', 'itself others']);
  });

  test('is never taken for bookkeeping if its spec or a status field that it reads differs', () => {
    const version = fc.record({
      spec: fc.record({ n: fc.nat(1) }),
      status: fc.record({ address: fc.nat(1) }),
      ledger: fc.record(
        { due: fc.constant(due), attempts: fc.nat(2), readsStatus: fc.constant(true) },
        { requiredKeys: ['readsStatus'] },
      ),
    });
    const property = fc.property(version, version, (before, after) => {
      fc.pre(before.spec.n !== after.spec.n || before.status.address !== after.status.address);
      expect(between(thing('a', before), thing('a', after))).toContain('itself others');
    });
    fc.assert(property, { seed: 5 });
  });

  test('that is too deep to digest counts as an edit', () => {
    const spec = JSON.parse(`${'['.repeat(9000)}${']'.repeat(9000)}`);
    expect(between(thing('a', { spec }), thing('a', { spec, ledger: { due } }))).toBe('edit itself others');
  });
});
