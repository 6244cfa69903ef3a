// main.ts runs this, with a cluster and a registry. `npm test` leaves it out.
import { tier } from '../../vitest.config.ts';

export default tier('cluster', { include: ['test/cluster/story.ts'], testTimeout: 600_000 });
