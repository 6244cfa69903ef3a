// Other people's controllers and CRDs.
import { setTimeout as sleep } from 'node:timers/promises';
import { CRD } from '../../shared/deploy/installed-kinds.ts';
import type { KubeClient } from '../../shared/kube/client.ts';
import type { ObjectRef } from '../../shared/kube/objects.ts';
import { untilAccepted } from '../support/until.ts';
import type { Tally } from './dice.ts';
import { PLAN } from './tenant.ts';

const BEAT_MS = 25;

/** Counts up in a parent's status, faster than a reconcile can finish. Returns the way to stop. */
export function writeStatusBusily(client: KubeClient, ref: ObjectRef, tally: Tally, isHeldUp: () => boolean) {
  let isBusy = true;
  const writing = (async () => {
    while (isBusy) {
      const status = { beat: Math.round(performance.now()) };
      // The parent, or the API server, may be away.
      if (!isHeldUp())
        await client.patch(ref, { status }, { manager: 'monitor', subresource: 'status' }).then(
          () => tally.add('status written by another'),
          () => {},
        );
      await sleep(BEAT_MS);
    }
  })();
  return () => {
    isBusy = false;
    return writing;
  };
}

/** Serves or withdraws the version of Plan that the function reads. Its objects stay, under another. */
export async function servePlans(client: KubeClient, isServed: boolean) {
  const schema = { openAPIV3Schema: { type: 'object' } };
  const spec = {
    group: 'plans.example.com',
    scope: 'Namespaced',
    names: { kind: PLAN.kind, plural: 'plans' },
    versions: [
      { name: 'v1', served: isServed, storage: false, schema },
      { name: 'v2', served: true, storage: true, schema },
    ],
  };
  await client.apply({ ...CRD, metadata: { name: 'plans.plans.example.com' }, spec }, { manager: 'neighbour' });
  client.discovery.forget(PLAN);
  if (isServed) await untilAccepted(() => client.list(PLAN), 'Plan to be served');
}
