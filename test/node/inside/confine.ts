// Leaves the node nothing to write to but its own folder, and no way out of its own network.
import { mkdir, readlink, writeFile } from 'node:fs/promises';
import { networkInterfaces } from 'node:os';
import path from 'node:path';
import { run } from '../../../shared/local/cluster/programs.ts';
import { logsIn, NODE_IP, NODE_NAME, resolvConfIn, SERVICE_RANGE } from '../layout.ts';

// The kubelet sets these for the whole machine unless they are so already, and exits if it cannot. It is shown copies.
const KUBELET_SYSCTLS = {
  'vm/overcommit_memory': 1,
  'vm/panic_on_oom': 0,
  'kernel/panic': 10,
  'kernel/panic_on_oops': 1,
  'kernel/keys/root_maxkeys': 1_000_000,
  'kernel/keys/root_maxbytes': 25_000_000,
};
const CGROUP_V2 = '/sys/fs/cgroup/unified';

const mount = (...args: string[]) => run('mount', ['--no-mtab', ...args]);
// Without "bind", the file system itself would turn read-only, for the whole machine.
const makeReadOnly = (point: string) => mount('--options', 'remount,bind,ro', point);
const ip = (words: string) => run('ip', words.split(' '));

/** @param machineMounts The mount namespace of the process that started the node. */
export async function confine(folder: string, machineMounts: string): Promise<void> {
  const hasOwnMounts = machineMounts.startsWith('mnt:') && machineMounts !== (await readlink('/proc/self/ns/mnt'));
  const hasOwnNetwork = Object.keys(networkInterfaces()).length === 0;
  if (!(hasOwnMounts && hasOwnNetwork && process.pid === 2)) throw new Error('Only node.ts may start this.');
  await confineFiles(folder);
  await createNetwork();
}

async function confineFiles(folder: string): Promise<void> {
  await mount('--make-rprivate', '/');
  await mount('--bind', folder, folder);
  const search = 'search svc.cluster.local cluster.local\noptions ndots:5';
  await writeFile(resolvConfIn(folder), `nameserver ${NODE_IP}\n${search}\n`);
  await mount('--bind', resolvConfIn(folder), '/etc/resolv.conf');
  const covers = { '/run': path.join(folder, 'run'), '/var/lib': path.join(folder, 'lib'), '/var/log': logsIn(folder) };
  for (const [point, ours] of Object.entries(covers)) {
    await mkdir(ours, { recursive: true });
    await mount('--bind', ours, point);
  }
  await mount('--types', 'tmpfs', 'shm', '/dev/shm');
  await mount('--bind', '/proc/sys', '/proc/sys');
  // These belong to the network namespace, so they stay writable.
  await mount('--bind', '/proc/sys/net', '/proc/sys/net');

  const underSys = (await run('findmnt', ['-Rrno', 'TARGET', '/sys'])).stdout.trim().split('\n');
  for (const point of ['/', '/proc/sys', ...underSys]) await makeReadOnly(point);
  // crun refuses a mixture of cgroup v1 and v2, even though it is told to use neither.
  if (underSys.includes(CGROUP_V2)) await run('umount', ['--no-mtab', CGROUP_V2]);

  for (const [name, value] of Object.entries(KUBELET_SYSCTLS)) {
    const copy = path.join(folder, 'sysctl', name);
    await mkdir(path.dirname(copy), { recursive: true });
    await writeFile(copy, `${value}\n`);
    await mount('--bind', copy, `/proc/sys/${name}`);
    await makeReadOnly(`/proc/sys/${name}`);
  }
  // The kubelet wants shared mounts. Having been private, these form new peer groups, so nothing reaches the machine.
  await mount('--make-rshared', '/');
}

async function createNetwork(): Promise<void> {
  await run('hostname', [NODE_NAME]);
  // Both ends stay in here.
  await ip('link add node0 type veth peer name node1');
  await ip(`address add ${NODE_IP}/24 dev node0`);
  for (const link of ['lo', 'node0', 'node1']) await ip(`link set ${link} up`);
  // A packet needs a route before kube-proxy's rules see it.
  await ip(`route add ${SERVICE_RANGE} dev node0 src ${NODE_IP}`);
  await writeFile('/proc/sys/net/ipv4/ip_forward', '1');
}
