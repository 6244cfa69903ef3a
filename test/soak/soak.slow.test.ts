import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { type ControlPlane, startControlPlane } from './control-plane.ts';
import type { Replacements } from './fleet.ts';
import { soak } from './soak.ts';

const EVENT_FAULTS = ['event dropped', 'event doubled', 'event reordered'];
const WATCH_FAULTS = ['watch of tenants lagged', 'watch of configmaps lagged', 'etcd restored'];
const FAULTS = [
  ...['429', '500', 'reset', 'hang', 'lost reply', 'late write'],
  ...['instance killed', 'instance paused', 'API server restarted'],
  ...['parent edited', 'parent deleted', 'parent recreated'],
  ...['restored children first', 'restored parent first', 'restored in any order', 'restored with stale owners'],
  ...['instance rolled', 'release rolled back', 'version withdrawn', 'status written by another'],
];

// A storm keeps pace with the instances, so a busy machine stretches it.
vi.setConfig({ testTimeout: 600_000 });

let plane: ControlPlane;
beforeAll(async () => {
  plane = await startControlPlane();
});
afterAll(() => plane?.stop());

test.each([
  ['knative', 1, [...EVENT_FAULTS, ...FAULTS]],
  ['kubernetes', 2, [...WATCH_FAULTS, ...FAULTS]],
] as const)(
  'on %s, after every kind of fault, one sweep settles everything and nothing was harmed',
  async (target, restarts, through) => {
    const { problems, counts } = await soak(plane, { seed: 1, target, moves: 45, tenants: 5, restarts, through });
    expect(problems).toEqual([]);
    expect(Object.keys(counts)).toEqual(expect.arrayContaining([...through, 'races staged']));
  },
);

test('through a bad release, going back, two good ones and the loss of their state, no wave is too large', async () => {
  const { problems, counts } = await soak(plane, { seed: 1, target: 'kubernetes', tenants: 8, rollouts: true });
  expect(problems).toEqual([]);
  // Edits take releases along, and the bound says nothing of those.
  expect(counts['restarted in a wave']).toBeGreaterThan(4);
});

test('the soak fails when every parent counts as a member of the wave', async () => {
  const unbounded = `export * from './original';
    import { gateFor as original } from './original';
    export const gateFor = (parent, record, state, now) =>
      original(parent, record, { ...state, members: [parent.metadata.namespace + '/' + parent.metadata.name] }, now);`;
  const options = { seed: 1, target: 'kubernetes', tenants: 4, rollouts: true, failFast: true };
  const { problems } = await soak(plane, { ...options, replacements: { 'reconcile/rollout/waves': unbounded } });
  expect(problems).toContainEqual(expect.stringMatching(/made a wave of/));
});

/** Without a storm, since the staged races are what finds these every time. */
async function problemsWith(replacements: Replacements) {
  const options = { seed: 2, target: 'kubernetes', tenants: 1, failFast: true };
  return (await soak(plane, { ...options, replacements })).problems;
}

test('the soak fails when writes lose their preconditions', async () => {
  const unguarded = `export * from './original';
    export const createOnly = (client, object, options) => client.apply(object, options);
    export const updateOnly = (client, object, live, options) => client.apply(object, options);`;
  expect(await problemsWith({ 'apply/write': unguarded })).toContainEqual(
    expect.stringMatching(/stale release|password replaced/),
  );
});

test('the soak fails when the store calls every child fenced', async () => {
  const trusting = `import { WatchedStore as Original } from './original';
    export class WatchedStore extends Original { isFenced = () => true; }`;
  const problems = await problemsWith({ 'dispatch/informer/watched-store': trusting });
  expect(problems).toContainEqual(expect.stringMatching(/stale release/));
});

test('the soak fails when a create does not wait for a read of the parent', async () => {
  const hasty = `import { ParentWriter as Original } from './original';
    export class ParentWriter extends Original {
      confirmAfter = async (sighting) => (sighting === Infinity ? super.confirmAfter(sighting) : 0);
    }`;
  const problems = await problemsWith({ 'reconcile/writer/parent-writer': hasty });
  expect(problems).toContainEqual(expect.stringMatching(/created for a tenant that had gone/));
});

test('the soak fails when the sweep nominates nobody', async () => {
  const blind = `export * from './original';
    export async function* sweep() {}`;
  const options = { seed: 3, tenants: 8 };
  const { problems } = await soak(plane, { ...options, replacements: { 'dispatch/sweep/sweep': blind } });
  expect(problems).toContainEqual(expect.stringMatching(/is not Synced/));
});
