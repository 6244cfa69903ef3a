// In place of the scheduler and the kubelet: binds every pod to one Node, and runs it.
import { mirror } from './mirror.ts';
import { type Machine, runPod } from './pod.ts';

const NODE = 'stand-in';

export async function startKubelet(machine: Machine): Promise<void> {
  const { client } = machine;
  await client.create({ apiVersion: 'v1', kind: 'Node', metadata: { name: NODE } });
  const deletions = new Map<string, AbortController>();

  mirror(client, { apiVersion: 'v1', kind: 'Pod' }, (pod, isGone) => {
    const { namespace, name, uid, deletionTimestamp } = pod.metadata;
    const path = `/api/v1/namespaces/${namespace}/pods/${name}`;
    async function live(deleted: AbortSignal): Promise<void> {
      // A pod on no Node is deleted at once, and would never drain.
      const binding = { apiVersion: 'v1', kind: 'Binding', metadata: { name }, target: { name: NODE } };
      await client.request({ method: 'POST', path: `${path}/binding`, body: binding });
      await runPod(machine, pod, deleted);
      await client.request({ method: 'DELETE', path: `${path}?gracePeriodSeconds=0` });
    }
    if (!deletions.has(uid)) {
      deletions.set(uid, new AbortController());
      live(deletions.get(uid).signal).catch((error) => console.error(`stand-in: pod ${name}: ${error}`));
    }
    if (isGone || deletionTimestamp) deletions.get(uid).abort();
  });
}
