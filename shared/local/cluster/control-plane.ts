// How each program of the control plane is started. Paths are relative to the cluster's folder.
import { generateKeyPairSync } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import path from 'node:path';
import type { Binaries } from './binaries.ts';
import { type Daemon, startDaemon } from './daemon.ts';

/** The API server makes this itself: its certificate, followed by the authority that signed it. */
export const CA_FILE = 'certs/apiserver.crt';
export const ADMIN_KUBECONFIG = 'kubeconfig';
const ACCOUNT_KEY = 'accounts.key';
const TOKENS = 'tokens.csv';
// etcd asks for no credentials, so it listens on a socket in the private folder. It wants the form host:port.
const ETCD_SOCKET = 'etcd:0';

export const etcdSocketIn = (folder: string): string => path.join(folder, ETCD_SOCKET);

export async function writeCredentials(folder: string, adminToken: string): Promise<void> {
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  await writeFile(path.join(folder, ACCOUNT_KEY), privateKey.export({ type: 'pkcs1', format: 'pem' }));
  await writeFile(path.join(folder, TOKENS), `${adminToken},admin,admin,system:masters\n`);
}

export function startEtcd(program: string, folder: string): Daemon {
  const args = [
    '--data-dir=etcd',
    `--listen-client-urls=unix://${ETCD_SOCKET}`,
    `--advertise-client-urls=unix://${ETCD_SOCKET}`,
    '--listen-peer-urls=unix://etcd-peer:0',
    // A lone member waits out one election before it serves.
    '--heartbeat-interval=10',
    '--election-timeout=100',
  ];
  // As variables these are ignored by a release that lacks them, where a flag would be fatal.
  const env = { ETCD_UNSAFE_NO_FSYNC: 'true', ...(process.arch === 'arm64' && { ETCD_UNSUPPORTED_ARCH: 'arm64' }) };
  return startDaemon(program, args, folder, env);
}

export function startApiServer(
  { apiServer, hasWatchListGate }: Binaries,
  folder: string,
  port: number,
  withControllers: boolean,
  env?: NodeJS.ProcessEnv,
): Daemon {
  const args = [
    `--etcd-servers=unix://${ETCD_SOCKET}`,
    `--cert-dir=${path.dirname(CA_FILE)}`,
    '--bind-address=127.0.0.1',
    '--advertise-address=127.0.0.1',
    `--secure-port=${port}`,
    // The default reconciler refuses to publish a loopback address.
    '--endpoint-reconciler-type=none',
    `--token-auth-file=${TOKENS}`,
    '--authorization-mode=RBAC',
    '--allow-privileged',
    '--service-cluster-ip-range=10.96.0.0/16',
    '--service-account-issuer=https://kubernetes.default.svc',
    `--service-account-key-file=${ACCOUNT_KEY}`,
    `--service-account-signing-key-file=${ACCOUNT_KEY}`,
  ];
  // These wait for controllers: to create each namespace's default account, and to release a deleted claim.
  if (!withControllers) args.push('--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection');
  // With this gate on, a watch without a resourceVersion needs etcd 3.4.31, and conda-forge's is 3.4.16.
  if (hasWatchListGate) args.push('--feature-gates=WatchList=false');
  return startDaemon(apiServer, args, folder, env);
}

export function startControllerManager(program: string, folder: string, without: readonly string[]): Daemon {
  const args = [
    `--kubeconfig=${ADMIN_KUBECONFIG}`,
    `--controllers=${['*', ...without.map((name) => `-${name}`)]}`,
    '--leader-elect=false',
    '--secure-port=0',
    '--kube-api-qps=200',
    '--kube-api-burst=400',
    `--service-account-private-key-file=${ACCOUNT_KEY}`,
    `--root-ca-file=${CA_FILE}`,
    // It would create the default, which is under /usr.
    '--flex-volume-plugin-dir=volume-plugins',
  ];
  return startDaemon(program, args, folder);
}
