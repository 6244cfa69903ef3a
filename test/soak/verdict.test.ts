import { expect, test } from 'vitest';
import { PARENT_LABEL } from '../../shared/definition/names.ts';
import { Audit } from './audit.ts';
import { RESTORED } from './history.ts';
import { wrongState, wrongWrites } from './verdict.ts';

const metadata = (name, uid, rest = {}) => ({ namespace: 'ns', name, uid, ...rest });
const owned = { ownerReferences: [{ uid: 'tenant' }] };
const tenant = (release, pages, rest = {}) => ({
  kind: 'Tenant',
  metadata: metadata('t', 'tenant', { generation: release, ...rest }),
  spec: { release, pages },
  status: { observedGeneration: release, account: 'tenant', conditions: [{ type: 'Synced', status: 'True' }] },
});
const page = (release) => ({
  kind: 'ConfigMap',
  metadata: metadata('t-a', 'page', owned),
  data: { release, text: 't-a' },
});
const secret = (password) => ({ kind: 'Secret', metadata: metadata('t', 'secret'), data: { password } });
const workload = (release, stamp) => ({
  kind: 'Deployment',
  metadata: metadata('t', 'workload', owned),
  spec: { template: { stamp, spec: { containers: [{ image: `app:${release}` }] } } },
});
const pageBy = (by) => ({ ...page(1), data: { ...page(1).data, by } });
const installed = (id) => ({
  kind: 'ServiceAccount',
  metadata: metadata('tenant', 'account', { annotations: { 'stillpoint.dev/release': id } }),
});
const beating = (beat) => ({ ...tenant(1, ['a']), status: { beat } });
const restored = { ...page(1), metadata: metadata('t-a', 'restored', { annotations: { [RESTORED]: 'true' } }) };
const lease = (renewTime) => ({ kind: 'Lease', metadata: metadata('lock', 'lock'), spec: { renewTime } });
const gone = (object) => ({ ...object, isGone: true });

function historyOf(versions) {
  const entries = [];
  for (const object of versions) {
    const previous = entries.findLast((entry) => entry.object.metadata.uid === object.metadata.uid);
    entries.push({
      type: object.isGone ? 'DELETED' : 'MODIFIED',
      object,
      at: entries.length + 1,
      time: Date.parse('2030-01-01T12:00Z'),
      previous,
    });
  }
  return { entries, live: (kind) => versions.filter((object) => !kind || object.kind === kind) };
}

test.each([
  ['deleted without cause', [gone(page(1))]],
  ['deleted without cause', [tenant(2, []), tenant(3, ['a']), page(3), gone(page(3))]],
  ['stale release', [tenant(2, ['a']), page(2), page(1)]],
  ['stale release', [tenant(2, ['a']), tenant(3, ['a']), workload(3), workload(3), workload(2)]],
  ['deleted without cause', [gone(tenant(1, ['a'])), gone(secret('first'))]],
  ['own clock', [lease('2030-01-01T13:00Z')]],
  ['rolled without cause', [workload(1, 'other')]],
  ['password replaced', [secret('other')]],
  ['deleted without cause', [gone(tenant(1, ['a'])), restored, gone(restored)]],
  ['taken back by release old', [installed('new'), pageBy('new'), pageBy('old')]],
  ["lost another's status", [beating(2), beating(1)]],
  [undefined, [installed('new'), pageBy('new'), installed('old'), pageBy('old')]],
  [undefined, [tenant(2, []), tenant(3, ['a']), gone(page(1))]],
  [undefined, [tenant(2, ['a']), workload(2)]],
  [undefined, [tenant(2, ['a']), tenant(3, ['a']), workload(1), workload(2)]],
  [undefined, [lease('2030-01-01T12:00Z')]],
])('in a history, the verdict finds: %s', (fault, versions) => {
  const history = historyOf([tenant(1, ['a']), secret('first'), page(1), workload(1), ...versions]);
  expect(wrongWrites(history, new Audit())).toEqual(fault ? [expect.stringContaining(fault)] : []);
});

test.each([
  ['before', 'gone', 0, gone(tenant(1, ['a']))],
  ['after', 'gone', 1, gone(tenant(1, ['a']))],
  ['after', 'begun to leave', 1, tenant(1, ['a'], { deletionTimestamp: 'now' })],
  ['after', 'moved on', 1, tenant(2, [])],
])('a create of what was found missing %s its tenant had %s counts as %i faults', (when, _, faults, end) => {
  const audit = new Audit();
  const path = '/configmaps/t-a';
  const body = { ...page(1), metadata: metadata('t-a', undefined, { labels: { [PARENT_LABEL]: 't' } }) };
  audit.note({ method: 'GET', path }, 0, when === 'before' ? 1 : 4);
  audit.note({ method: 'PATCH', path, write: true, body, code: 201 }, 0, 4);
  expect(wrongWrites(historyOf([tenant(1, ['a']), page(1), end, gone(page(1))]), audit)).toHaveLength(faults);
});

test.each([
  [undefined, [tenant(1, [])], { tenant: 1 }],
  ['t-a is an orphan', [tenant(1, []), page(1)], { tenant: 1 }],
  ['t-a is missing', [tenant(1, ['a'])], { tenant: 1 }],
  ['t-a is not as', [tenant(1, ['a']), page(2)], { tenant: 1 }],
  ['Account other is an orphan', [tenant(1, [])], { tenant: 1, other: 1 }],
  ['is stuck', [tenant(1, [], { deletionTimestamp: 'now' })], { tenant: 1 }],
])('at the end, the verdict finds: %s', (fault, objects, accounts) => {
  const problems = wrongState(historyOf([secret('first'), workload(1), ...objects]), new Map(Object.entries(accounts)));
  if (fault) expect(problems).toContainEqual(expect.stringContaining(fault));
  else expect(problems).toEqual([]);
});
