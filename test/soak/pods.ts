// There is no kubelet. This writes the status of each Deployment, and so races with the function as its controller would.
import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeClient } from '../../shared/kube/client.ts';
import { type LiveObject, refOf } from '../../shared/kube/objects.ts';
import type { History } from './history.ts';
import { BAD, commandOf } from './tenant.ts';

const POLL_MS = 100;
// Long enough for the members of a wave to be restarting together.
const START_MS = 800;

const isSeen = ({ metadata, status }: LiveObject) => status?.observedGeneration === metadata.generation;
export const isRunning = (workload: LiveObject) => isSeen(workload) && workload.status.availableReplicas === 1;

function statusFor(workload: LiveObject) {
  const isBad = commandOf(workload) === BAD;
  const ready = Number(!isBad);
  const stuck = { type: 'Progressing', status: 'False', reason: 'ProgressDeadlineExceeded' };
  return {
    observedGeneration: workload.metadata.generation,
    ...{ replicas: 1, updatedReplicas: 1, readyReplicas: ready, availableReplicas: ready },
    conditions: isBad ? [stuck] : null,
  };
}

/** Returns the way to stop. */
export function runPods(client: KubeClient, history: History, isHeldUp: () => boolean) {
  const startedAt = new WeakMap<LiveObject, number>();
  let isOn = true;
  const running = (async () => {
    for (; isOn; await sleep(POLL_MS)) {
      for (const workload of history.live('Deployment').filter((one) => !isSeen(one))) {
        if (!startedAt.has(workload)) startedAt.set(workload, Date.now());
        if (isHeldUp() || Date.now() - startedAt.get(workload) < START_MS) continue;
        const patch = { metadata: { resourceVersion: workload.metadata.resourceVersion }, status: statusFor(workload) };
        // It may have changed or gone, or the API server may be away.
        await client.patch(refOf(workload), patch, { manager: 'pods', subresource: 'status' }).catch(() => {});
      }
    }
  })();
  return () => {
    isOn = false;
    return running;
  };
}
