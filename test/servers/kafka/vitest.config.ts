// These run inside a node: see main.ts. The tests of a file run in order, and each goes on from the one before.
import { tier } from '../../../vitest.config.ts';

export default tier('kafka', {
  include: ['test/servers/kafka/*.node.ts'],
  bail: 1,
  testTimeout: 1_800_000,
  hookTimeout: 1_200_000,
});
