// A real one-node Kubernetes, in namespaces of its own. This file is its outside: it starts, enters and stops one.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdir, open, readdir, readFile, readlink, rename, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { scratchFolder } from '../../shared/local/cluster/daemon.ts';
import { run } from '../../shared/local/cluster/programs.ts';
import { until } from '../support/until.ts';
import type { Orders } from './inside/main.ts';
import { BASE_IMAGE, kubeconfigIn, logsIn, REGISTRY, resolvConfIn } from './layout.ts';
import { fetchTools } from './tools.ts';

export interface NodeOptions {
  /** A folder with Knative's `*.yaml`, and each image `ko://PATH` as the static program PATH. */
  knative?: string;
}

// On a node that stays up, nothing else would end a command whose starter was killed.
const ENDS_WITH_PARENT = ['setpriv', '--pdeathsig', 'TERM'];

const fileOf = (relative: string): string => fileURLToPath(new URL(relative, import.meta.url));
const pidFileIn = (folder: string): string => path.join(folder, 'stillpoint-node.pid');

/**
 * Runs a command in a node's network, and returns its exit status. The node is the one that is up in the folder
 * `TEST_NODE`. If that is not set, it is a new one, which ends with the command or with this process.
 */
export async function runOnNode(command: string[], options: NodeOptions & { env?: NodeJS.ProcessEnv } = {}) {
  if (process.env.TEST_NODE) return enter(path.resolve(process.env.TEST_NODE), command, options.env);
  const { path: folder, remove } = await scratchFolder(path.join(tmpdir(), 'stillpoint-node-'));
  let status = 1;
  try {
    await start(folder, options);
    status = await enter(folder, command, options.env);
    return status;
  } finally {
    await stopNode(folder);
    if (status !== 0 && existsSync(logsIn(folder))) {
      await rename(logsIn(folder), `${folder}-logs`);
      console.error(`The logs of the node and its pods are in ${folder}-logs`);
    }
    await remove();
  }
}

/** Starts a node afresh. It outlives this process, until `stopNode`. */
export async function keepNode(folder: string, options: NodeOptions = {}): Promise<void> {
  if (await firstProcess(folder)) throw new Error(`A node is up in ${folder} already.`);
  if (existsSync(pidFileIn(folder))) await rm(folder, { recursive: true });
  await mkdir(folder, { recursive: true, mode: 0o700 });
  if ((await readdir(folder)).length > 0) throw new Error(`${folder} has other files in it. Name a new folder.`);
  const unshare = await start(folder, options);
  unshare.stdin.end('stay');
  unshare.stdout.destroy();
  unshare.unref();
}

/** When the first process ends, the kernel ends all others, and the mounts and the network go with them. */
export async function stopNode(folder: string): Promise<void> {
  const pid = await firstProcess(folder);
  if (!pid) return;
  process.kill(pid, 'SIGKILL');
  await until(() => !existsSync(`/proc/${pid}`), 'the node to end');
}

async function start(folder: string, { knative }: NodeOptions) {
  if (process.getuid?.() !== 0) throw new Error('A node needs Linux, and root.');
  const orders: Orders = {
    folder,
    tools: await fetchTools(),
    knative: knative && path.resolve(knative),
    machineMounts: await readlink('/proc/self/ns/mnt'),
  };
  await mkdir(logsIn(folder));
  const logFile = path.join(logsIn(folder), 'node.log');
  const log = await open(logFile, 'w');
  const namespaces = ['--net', '--mount', '--pid', '--ipc', '--uts', '--mount-proc', '--kill-child'];
  // The first process has to reap orphans, such as containerd's shims. A shell does, and Node.js does not.
  const reaper = ['sh', '-c', '"$@"; exit', folder];
  const main = [process.execPath, '--import', fileOf('../support/typescript.js'), fileOf('inside/main.ts')];
  const unshare = spawn('unshare', [...namespaces, ...reaper, ...main, JSON.stringify(orders)], {
    env: { PATH: '/usr/sbin:/usr/bin:/sbin:/bin', XDG_CACHE_HOME: path.resolve(orders.tools.debian, '../..') },
    detached: true,
    stdio: ['pipe', 'pipe', log.fd],
  });
  const isReady = Promise.race([
    once(unshare.stdout, 'data').then(() => true),
    once(unshare, 'exit').then(() => false),
  ]);
  await Promise.all([writeFile(pidFileIn(folder), String(unshare.pid)), log.close()]);
  if (!(await isReady)) throw new Error(`The node did not start.\n${await readFile(logFile, 'utf8')}`);
  return unshare;
}

/** The command keeps the machine's files, but gets the cluster's DNS. It is among the node's processes, and ends with them. */
async function enter(folder: string, command: string[], env?: NodeJS.ProcessEnv): Promise<number> {
  const pid = await firstProcess(folder);
  if (!pid) throw new Error(`No node is up in ${folder}.`);
  const { kubernetes, crane } = await fetchTools();
  const [program, ...args] = [
    ...[...ENDS_WITH_PARENT, 'nsenter', '--target', String(pid), '--net', '--pid', ...ENDS_WITH_PARENT],
    ...['unshare', '--mount', '--propagation', 'private', '--mount-proc'],
    ...['sh', '-c', 'mount -n --bind "$0" /etc/resolv.conf && exec "$@"', resolvConfIn(folder)],
  ];
  const ours = {
    PATH: [kubernetes, crane, process.env.PATH].join(':'),
    KUBECONFIG: kubeconfigIn(folder),
    KUBECACHEDIR: path.join(folder, 'tmp/kubectl'),
    TMPDIR: path.join(folder, 'tmp'),
    INSIDE_NODE: folder,
    REGISTRY,
    BASE_IMAGE,
  };
  const child = spawn(program, [...args, ...command], { stdio: 'inherit', env: { ...process.env, ...ours, ...env } });
  const [status] = await once(child, 'exit');
  return status ?? 1;
}

/** As the machine numbers it. Its command line names the folder, which guards against a number that was used again. */
async function firstProcess(folder: string): Promise<number | undefined> {
  try {
    const unshare = await readFile(pidFileIn(folder), 'utf8');
    const pid = Number((await run('pgrep', ['--parent', unshare])).stdout);
    return (await readFile(`/proc/${pid}/cmdline`, 'utf8')).split('\0').includes(folder) ? pid : undefined;
  } catch {
    return undefined;
  }
}
