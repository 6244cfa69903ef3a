// These tests start real servers, and so need Java and Maven. `npm test` leaves them out.
import { tier } from '../../vitest.config.ts';

export default tier('servers', {
  include: ['test/servers/*.server.ts'],
  bail: 1,
  testTimeout: 1_200_000,
  hookTimeout: 1_200_000,
});
