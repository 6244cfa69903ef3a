// One pod's life. Containers are always restarted. Init containers and liveness probes are not run.
import { appendFile } from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeClient } from '../../../shared/kube/client.ts';
import { type LiveObject, refOf } from '../../../shared/kube/objects.ts';
import { startContainer } from './container.ts';
import type { Pull } from './images.ts';
import { filesOf, variablesOf } from './inputs.ts';
import { createPodNetwork, NODE_IP } from './network.ts';
import { passes } from './probe.ts';

export interface Machine {
  client: KubeClient;
  pull: Pull;
  /** The folder for the containers' output. */
  logs: string;
}

const RESTART_MS = 2000;
const PROBE_MS = 250;

/** Ends when the pod has been deleted and its containers have stopped. */
export async function runPod({ client, pull, logs }: Machine, created: LiveObject, deleted: AbortSignal) {
  const { address, namespaceFile, remove } = await createPodNetwork();
  const pod = { ...created, status: { podIP: address, hostIP: NODE_IP, startTime: new Date().toISOString() } };
  const { containers, terminationGracePeriodSeconds: graceSeconds } = pod.spec;
  const report = statusReporter(client, pod);
  const pause = (ms: number) => sleep(ms, undefined, { signal: deleted }).catch(() => {});

  async function keepRunning(container): Promise<void> {
    const logFile = path.join(logs, `${pod.metadata.namespace}.${pod.metadata.name}.${container.name}.log`);
    for (let restartCount = 0; !deleted.aborted; restartCount++) {
      await runOnce(container, logFile, restartCount).catch((error) => appendFile(logFile, `stand-in: ${error}\n`));
      await report(container, { ready: false, restartCount, state: { waiting: { reason: 'CrashLoopBackOff' } } });
      await pause(RESTART_MS);
    }
  }

  async function runOnce(container, logFile: string, restartCount: number): Promise<void> {
    const [image, variables, files] = await Promise.all([
      pull(container.image),
      variablesOf(client, pod, container),
      filesOf(client, pod, container),
    ]);
    const { command, args, readinessProbe = {}, lifecycle } = container;
    const { child, exited } = await startContainer({ image, command, args, variables, files, namespaceFile, logFile });
    const state = { running: { startedAt: new Date().toISOString() } };
    // Ready from the first probe that passes, until it exits.
    let ready = false;
    await report(container, { ready, restartCount, state });
    while (!deleted.aborted && child.exitCode === null && child.signalCode === null) {
      if (!ready && (await passes(readinessProbe, container, address, readinessProbe.timeoutSeconds))) {
        ready = true;
        await report(container, { ready, restartCount, state });
      }
      await pause(PROBE_MS);
    }
    const killer = setTimeout(() => child.kill('SIGKILL'), graceSeconds * 1000);
    if (deleted.aborted) await passes(lifecycle?.preStop ?? {}, container, address, graceSeconds);
    child.kill('SIGTERM');
    await exited;
    clearTimeout(killer);
  }

  await Promise.all(containers.map(keepRunning));
  await remove();
}

function statusReporter(client: KubeClient, pod: LiveObject) {
  const statuses = new Map();
  let last = Promise.resolve();
  const inTurn = (report: () => Promise<void>) => {
    last = last.then(report);
    return last;
  };
  return ({ name, image }, change: object) =>
    inTurn(async () => {
      statuses.set(name, { name, image, imageID: image, ...change });
      const isReady = pod.spec.containers.every((container) => statuses.get(container.name)?.ready);
      const condition = { status: isReady ? 'True' : 'False', lastTransitionTime: new Date().toISOString() };
      const conditions = ['ContainersReady', 'Ready'].map((type) => ({ type, ...condition }));
      const status = { ...pod.status, phase: 'Running', conditions, containerStatuses: [...statuses.values()] };
      await client.patch(refOf(pod), { status }, { subresource: 'status' }).catch(console.error);
    });
}
