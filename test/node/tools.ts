// The node's programs, unpacked in the cache. Nothing can be downloaded from inside a node, so this is called before.
import { mkdir, readdir, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { DEFAULT_VERSION } from '../../shared/local/cluster/binaries.ts';
import { cacheFolder, fillOnce } from '../../shared/local/cluster/cache.ts';
import { installFromConda } from '../../shared/local/cluster/conda.ts';
import { run } from '../../shared/local/cluster/programs.ts';

const APT_HOOKS = ['APT::Update::Post-Invoke', 'APT::Update::Post-Invoke-Success'];

export type Tools = Awaited<ReturnType<typeof fetchTools>>;

/** Unpacks Debian's packages, without their dependencies, and returns their root. Installing them would start services. */
export async function unpackFromDebian(name: string, packages: string[]): Promise<string> {
  const folder = cacheFolder(name);
  await fillOnce(folder, async (draft) => {
    // With lists of its own, apt works where the machine's are missing or stale, and leaves those alone.
    const cwd = path.dirname(draft);
    await mkdir(path.join(cwd, 'lists/partial'), { recursive: true });
    const settings = [
      `Dir::State::Lists "${cwd}/lists";`,
      `Dir::Cache "${cwd}";`,
      ...APT_HOOKS.map((hook) => `#clear ${hook};`),
    ];
    await writeFile(path.join(cwd, 'apt.conf'), settings.join('\n'));
    const apt = (...args: string[]) => run('apt-get', ['-qq', '--config-file', 'apt.conf', ...args], { cwd });
    await apt('update');
    await apt('download', ...packages);
    for (const file of (await readdir(cwd)).filter((name) => name.endsWith('.deb'))) {
      await run('dpkg', ['--extract', file, draft], { cwd });
    }
  });
  return folder;
}

export async function fetchTools() {
  const version = DEFAULT_VERSION;
  const fromConda = async () => ({
    kubernetes: await installFromConda(`kubernetes-${version}`, [
      `kubernetes-server=${version}`,
      `kubernetes-client=${version}`,
      'etcd',
    ]),
    crane: await installFromConda('crane', ['crane']),
    nodejs: await installFromConda('node-24', ['nodejs=24']),
    containers: await installFromConda('containers', ['crun', 'cni-plugins', 'coredns']),
  });
  const nftables = ['nftables', 'libnftables1', 'libnftnl11', 'libjansson4', 'libedit2'];
  const [conda, debian] = await Promise.all([
    fromConda(),
    unpackFromDebian('containerd', ['containerd', 'busybox-static', ...nftables]),
  ]);
  return { ...conda, debian };
}
