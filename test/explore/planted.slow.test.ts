import { expect, test } from 'vitest';
import { explorerOf } from '../../shared/testing/explore/explore.ts';
import { useCluster } from '../support/cluster.ts';
import { PLANTED } from './planted.ts';

const cluster = useCluster();

const explore = async ({ fn, sample, options }, more = {}) =>
  (await explorerOf(fn, sample, { ...options, ...more }))(cluster.embedded);

test.each(PLANTED)('$oracle: $name is found within the default number of cases', async ({ faulty, oracle, field }) => {
  const error = await explore(faulty()).catch((error) => error);
  expect(error).toMatchObject({ name: 'ExplorationError', oracle, seed: 1 });
  expect(error.fields).toEqual(field ? expect.arrayContaining([field]) : []);
  expect(error.fields.length).toBeLessThanOrEqual(2);
});

// One round has a case of every oracle. test/explore/prove.ts runs more, with many seeds.
test.each(PLANTED)('the twin of $name passes', async ({ twin }) => {
  expect((await explore(twin(), { cases: 13 })).cases).toBe(13);
});
