// Starts the node's programs, in its folder. The node ends when one of them does.
import { spawn } from 'node:child_process';
import { openSync, readFileSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import path from 'node:path';
import { run } from '../../../shared/local/cluster/programs.ts';
import { untilAccepted } from '../../support/until.ts';
import { logsIn, NODE_IP, NODE_NAME, REGISTRY, SERVICE_RANGE } from '../layout.ts';
import { VOLUME_PLUGINS } from './settings.ts';

const START_TIMEOUT_MS = 300_000;

function daemon(command: string, flags: Record<string, string | number | boolean>): void {
  const [program, ...words] = command.split(' ');
  const logFile = path.join(logsIn('.'), `${program}.log`);
  const log = openSync(logFile, 'w');
  const args = [...words, ...Object.entries(flags).map(([name, value]) => `--${name}=${value}`)];
  spawn(program, args, { stdio: ['ignore', log, log] }).on('exit', () => {
    console.error(`${program} has ended:\n${readFileSync(logFile, 'utf8').slice(-2000)}`);
    process.exit(1);
  });
}

const kubectl = (words: string) => untilAccepted(() => run('kubectl', words.split(' ')), words, START_TIMEOUT_MS);

export async function startRegistry(): Promise<void> {
  await mkdir('registry');
  daemon('crane registry serve', { address: REGISTRY, disk: 'registry' });
  await untilAccepted(() => fetch(`http://${REGISTRY}/v2/`), 'the registry');
}

export async function startKubernetes(): Promise<void> {
  process.env.ETCD_UNSAFE_NO_FSYNC = 'true';
  daemon('etcd', { 'data-dir': 'etcd' });
  daemon('containerd', { config: 'containerd.toml' });
  daemon('kube-apiserver', {
    'etcd-servers': 'http://127.0.0.1:2379',
    'advertise-address': NODE_IP,
    'service-cluster-ip-range': SERVICE_RANGE,
    'authorization-mode': 'Node,RBAC',
    'enable-admission-plugins': 'NodeRestriction',
    'client-ca-file': 'pki/ca.crt',
    'tls-cert-file': 'pki/apiserver.crt',
    'tls-private-key-file': 'pki/apiserver.key',
    'kubelet-client-certificate': 'pki/apiserver-kubelet-client.crt',
    'kubelet-client-key': 'pki/apiserver-kubelet-client.key',
    'kubelet-preferred-address-types': 'InternalIP',
    'service-account-issuer': 'https://kubernetes.default.svc.cluster.local',
    'service-account-key-file': 'pki/sa.pub',
    'service-account-signing-key-file': 'pki/sa.key',
    // With this gate on, a watch without a resourceVersion needs a newer etcd than conda-forge's.
    'feature-gates': 'WatchList=false',
  });
  // kubectl is costly to start again and again, so it waits until the port is open.
  await untilAccepted(() => fetch(`http://${NODE_IP}:6443`), 'the API server', START_TIMEOUT_MS);
  await kubectl('get --raw /readyz');
  // For `kubectl logs` and `exec`. kubeadm would grant it in a later phase.
  await kubectl(
    'create clusterrolebinding kubelet-api --clusterrole system:kubelet-api-admin --user kube-apiserver-kubelet-client',
  );

  const alone = { 'leader-elect': false, 'secure-port': 0 };
  daemon('kube-controller-manager', {
    ...alone,
    kubeconfig: 'controller-manager.conf',
    'use-service-account-credentials': true,
    'service-account-private-key-file': 'pki/sa.key',
    'root-ca-file': 'pki/ca.crt',
    'flex-volume-plugin-dir': VOLUME_PLUGINS,
  });
  daemon('kube-scheduler', { ...alone, kubeconfig: 'scheduler.conf' });
  daemon('kubelet', { config: 'kubelet.json', kubeconfig: 'kubelet.conf', 'node-ip': NODE_IP });
  daemon('kube-proxy', { config: 'kube-proxy.json' });
  daemon('coredns', { conf: 'Corefile' });
  await kubectl(`wait --for create node/${NODE_NAME}`);
  await kubectl(`wait --for condition=Ready node/${NODE_NAME}`);
  await kubectl('wait --for create serviceaccount/default');
}
