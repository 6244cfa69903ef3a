import { afterAll, beforeAll, expect, test } from 'vitest';
import { type ControlPlane, startControlPlane } from './control-plane.ts';
import { soak } from './soak.ts';

const FAULTS = [
  ...['event dropped', 'event doubled', 'event reordered'],
  ...['429', '500', 'reset', 'hang', 'lost reply', 'late write'],
  ...['instance killed', 'API server restarted'],
  ...['parent edited', 'parent deleted', 'parent recreated'],
];

let plane: ControlPlane;
beforeAll(async () => {
  plane = await startControlPlane();
});
afterAll(() => plane?.stop());

test('after every kind of fault, one sweep settles everything and nothing was harmed', async () => {
  const { problems, counts } = await soak(plane, { seed: 1, moves: 80, tenants: 8, restarts: 1, through: FAULTS });
  expect(problems).toEqual([]);
  expect(Object.keys(counts)).toEqual(expect.arrayContaining(FAULTS));
});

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
    export const sweep = async () => ({ parents: 0, nominees: [], upcoming: new Set() });`;
  const options = { seed: 3, moves: 0, tenants: 8, restarts: 0 };
  const { problems } = await soak(plane, { ...options, replacements: { 'reconcile/sweep/sweep': blind } });
  expect(problems).toContainEqual(expect.stringMatching(/is not Synced/));
});
