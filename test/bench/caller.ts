// The same function, with a slow call to the outside for each parent.
import { setTimeout as sleep } from 'node:timers/promises';
import { defineFunction } from 'stillpoint';
import { childrenOf, owns, resource } from './site.ts';

export default defineFunction({
  name: 'site',
  resource,
  owns,
  // With more at once, two cores would be the limit and not the call.
  settings: { concurrency: 2 },
  effect: () => sleep(200, {}),
  reconcile: ({ parent }) => ({ children: childrenOf(parent.metadata.name, parent.spec) }),
});
