import { constants } from 'node:os';
import { KubeClient } from '../../kube/client.ts';
import { Connection } from '../../kube/connection.ts';
import { UsageError } from '../../kube/errors.ts';
import { EmbeddedCluster } from '../cluster/embedded-cluster.ts';
import type { LocalTarget } from '../runtime.ts';
import { WORKLOAD_CONTROLLERS } from '../simulate.ts';
import { embeddedSite, realSite } from '../sites.ts';
import { kubectlLine } from './kubectl-line.ts';
import { Printer } from './printer.ts';
import { Project } from './project.ts';
import { DevSession, type SessionOptions } from './session.ts';

export interface DevOptions {
  filename?: string[];
  target?: LocalTarget;
  once?: boolean;
  simulateReady?: boolean;
  kubernetesVersion?: string;
  context?: string;
  kubeconfig?: string;
  namespace?: string;
}

type Stage = Pick<SessionOptions, 'site' | 'kubectl'> & { stop?(): Promise<void> };

/** @param describeError Words an error for the user. */
export async function dev(
  names: string[],
  options: DevOptions,
  describeError: (error: unknown) => string,
): Promise<void> {
  const { filename = [], once, simulateReady = false, context, target } = options;
  refuseConflicts(options);
  const printer = new Printer(describeError);
  const project = new Project(names, filename, context === undefined);
  const loaded = await project.load().catch((error: unknown) => {
    if (once) throw error;
    return void printer.error(error);
  });
  const stage = await (context === undefined ? embeddedStage(options, printer) : realStage(options, printer));
  const session = new DevSession({ ...stage, project, printer, simulateReady, target });
  const stop = async (): Promise<void> => {
    await session.stop();
    await stage.stop?.();
  };
  // A second signal finds no handler, and ends the process at once.
  for (const signal of ['SIGINT', 'SIGTERM'] as const) {
    process.once(signal, () => {
      printer.mute();
      void stop().finally(() => process.exit(once ? 128 + constants.signals[signal] : 0));
    });
  }
  if (!once || !loaded) {
    // An error that a function forgot to catch should not cost its author the cluster.
    process.on('unhandledRejection', printer.error).on('uncaughtException', printer.error);
    // With its output closed, there is nobody left to tell.
    for (const stream of [process.stdout, process.stderr])
      stream.on('error', () => void stop().finally(() => process.exit(1)));
    return session.runForEver(loaded);
  }
  await session.runOnce(loaded).finally(stop);
  printer.say('Leave out --once to keep it running and go on with kubectl.');
}

function refuseConflicts({ context, kubeconfig, namespace, simulateReady, kubernetesVersion }: DevOptions): void {
  if (context === '')
    throw new UsageError('--context is empty. Name a context, or leave it out for the embedded cluster.');
  if (context === undefined && (kubeconfig !== undefined || namespace !== undefined)) {
    throw new UsageError('--kubeconfig and --namespace are for a real cluster. Name its context with --context.');
  }
  if (context && (simulateReady || kubernetesVersion)) {
    throw new UsageError(
      '--simulate-ready and --kubernetes-version are for the embedded cluster. Leave out --context.',
    );
  }
}

async function embeddedStage({ kubernetesVersion: version }: DevOptions, printer: Printer): Promise<Stage> {
  printer.say('Starting an embedded cluster');
  const onProgress = (message: string): void => printer.say(message);
  const cluster = await EmbeddedCluster.start({ version, withoutControllers: WORKLOAD_CONTROLLERS, onProgress });
  printer.say(
    `Kubernetes ${cluster.binaries.version} is at ${cluster.access.server}. It has no kubelet, so no pod runs.`,
  );
  if (!cluster.hasControllerManager) printer.warn('Without kube-controller-manager, children outlive their parents.');
  return {
    site: embeddedSite(cluster),
    kubectl: (operators) => kubectlLine(operators, cluster),
    stop: () => cluster.stop(),
  };
}

async function realStage({ kubeconfig, context, namespace }: DevOptions, printer: Printer): Promise<Stage> {
  // STILLPOINT_API_SERVER would otherwise come before the context that was named.
  const { STILLPOINT_API_SERVER: _server, KUBERNETES_SERVICE_HOST: _pod, ...env } = process.env;
  const client = new KubeClient(await Connection.open({ kubeconfig, context }, env));
  const site = realSite(client, namespace);
  await client.request({ method: 'GET', path: '/version', purpose: `reach the context ${context}` });
  printer.say(
    `Running in the namespace ${site.namespace} of ${context} (${client.connection.server.origin}), with your own rights.`,
  );
  return { site, kubectl: (operators) => kubectlLine(operators, { kubeconfig, context, namespace: site.namespace }) };
}
