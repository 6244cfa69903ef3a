import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { type ControlPlane, startControlPlane } from './control-plane.ts';
import { soak } from './soak.ts';

const EVENT_FAULTS = ['event dropped', 'event doubled', 'event reordered'];
const FAULTS = [
  ...['429', '500', 'reset', 'hang', 'lost reply', 'late write'],
  ...['instance killed', 'API server restarted'],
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
  ['knative', [...EVENT_FAULTS, ...FAULTS]],
  ['kubernetes', FAULTS],
] as const)(
  'on %s, after every kind of fault, one sweep settles everything and nothing was harmed',
  async (target, through) => {
    const { problems, counts } = await soak(plane, { seed: 1, target, moves: 63, tenants: 6, restarts: 1, through });
    expect(problems).toEqual([]);
    expect(Object.keys(counts)).toEqual(expect.arrayContaining(through));
  },
);

test('the soak fails when writes lose their preconditions', async () => {
  const unguarded = `export * from './original';
    export const createOnly = (client, object, options) => client.apply(object, options);
    export const updateOnly = (client, object, live, options) => client.apply(object, options);`;
  const options = { seed: 2, moves: 1200, tenants: 3, restarts: 0, failFast: true };
  const { problems } = await soak(plane, { ...options, replacements: { 'apply/write': unguarded } });
  expect(problems).toContainEqual(expect.stringMatching(/stale release|password replaced/));
});

test('the soak fails when the sweep nominates nobody', async () => {
  const blind = `export * from './original';
    export async function* sweep() {}`;
  const options = { seed: 3, moves: 0, tenants: 8, restarts: 0 };
  const { problems } = await soak(plane, { ...options, replacements: { 'dispatch/sweep': blind } });
  expect(problems).toContainEqual(expect.stringMatching(/is not Synced/));
});
