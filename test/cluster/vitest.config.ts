// main.ts runs this, with a cluster and a registry. `npm test` leaves it out.
import { tier } from '../../vitest.config.ts';

const include = ['story', 'pods', 'replicas', 'sources'].map((name) => `test/cluster/${name}.ts`);

// The files install the same CRDs, so they take turns.
export default tier('cluster', {
  include,
  fileParallelism: false,
  maxConcurrency: 10,
  testTimeout: 600_000,
  hookTimeout: 600_000,
});
