import { setTimeout as sleep } from 'node:timers/promises';
import { defineFunction } from 'stillpoint';
import * as z from 'zod';

/** Makes a slow call for each parent, and says which replica made it. */
export default defineFunction({
  name: 'caller',
  resource: { group: 'story.stillpoint.dev', version: 'v1', kind: 'Call', spec: z.object({}) },
  // With more at once, a small machine would be the limit and not the call.
  settings: { concurrency: 2, timeout: '5s' },
  effect: () => sleep(200, { status: { replica: process.env.STILLPOINT_POD } }),
  reconcile: () => ({ children: [] }),
});
