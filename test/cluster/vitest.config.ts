// main.ts runs this, with a cluster and a registry. `npm test` leaves it out.
import { tier } from '../../vitest.config.ts';

const include = ['test/cluster/story.ts', 'test/cluster/sources.ts'];

// The files install the same CRDs, so they take turns.
export default tier('cluster', { include, fileParallelism: false, testTimeout: 600_000 });
