// A cluster without a container engine. The control plane is real, and this folder stands in for the node: its
// kubelet, container runtime, network, Service proxy, DNS and ingress. isolate.ts starts it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { EmbeddedCluster } from '../../../shared/local/cluster/embedded-cluster.ts';
import { run } from '../../../shared/local/cluster/programs.ts';
import { serveDns } from './dns.ts';
import { BASE_IMAGE, REGISTRY, startRegistry } from './images.ts';
import { serveIngress } from './ingress.ts';
import { installKnative } from './knative.ts';
import { startKubelet } from './kubelet.ts';
import { createNetwork } from './network.ts';
import { proxyServices } from './services.ts';

if (process.pid !== 1) throw new Error('The stand-in runs only in namespaces of its own: see isolate.ts.');
// The kernel gives the first process no signal that it does not handle.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

const { values, positionals } = parseArgs({ options: { knative: { type: 'string' } }, allowPositionals: true });
const [command, ...args] = positionals;
const logs = await mkdtemp(path.join(tmpdir(), 'stillpoint-pod-logs-'));

// All else is written here, and so goes with the mount namespace.
await run('mount', ['-t', 'tmpfs', 'stand-in', '/run']);
process.env.TMPDIR = '/run';
await createNetwork();

const [cluster, pull] = await Promise.all([
  // Our Node sends no heartbeats, so that controller would evict its pods.
  EmbeddedCluster.start({ controllerManager: true, withoutControllers: ['nodelifecycle'] }),
  startRegistry(values.knative),
]);
const services = proxyServices(cluster.client, new URL(cluster.access.server));
serveDns(services);
await startKubelet({ client: cluster.client, pull, logs });
if (values.knative) {
  await installKnative(cluster, values.knative);
  serveIngress(cluster.client, services);
}

const env = {
  ...process.env,
  PATH: `${path.dirname(cluster.binaries.kubectl)}:${process.env.PATH}`,
  KUBECONFIG: cluster.kubeconfig,
  KUBECACHEDIR: '/run/kubectl',
  STORY_REGISTRY: REGISTRY,
  STORY_BASE: BASE_IMAGE,
};
const [status] = await once(spawn(command, args, { stdio: 'inherit', env }), 'exit');
if (status === 0) await rm(logs, { recursive: true });
else console.error(`The pods' logs are in ${logs}`);
process.exit(status ?? 1);
