import { defineFunction } from 'stillpoint';
import * as z from 'zod';

/** Reports each of its runs to the tally in the parent's namespace, since nothing in the cluster records them. */
export default defineFunction({
  name: 'poller',
  resource: {
    group: 'story.stillpoint.dev',
    version: 'v1',
    kind: 'Poller',
    spec: z.object({ seconds: z.int().optional(), fail: z.boolean().default(false) }),
  },
  async reconcile({ parent: { metadata, spec } }) {
    await fetch(`http://tally.${metadata.namespace}.svc/${metadata.name}`, { method: 'POST' });
    if (spec.fail) throw new Error('Asked to fail.');
    return { children: [], requeueAfter: spec.seconds ? `${spec.seconds}s` : undefined };
  },
});
