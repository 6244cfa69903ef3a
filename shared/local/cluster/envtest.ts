import { createHash } from 'node:crypto';
import { mkdir, writeFile } from 'node:fs/promises';
import { parse } from 'yaml';
import { UsageError } from '../../kube/errors.ts';
import { valueAt } from '../../kube/json.ts';
import { cacheFolder, fillOnce, type InstallOptions } from './cache.ts';
import { download } from './download.ts';
import { run } from './programs.ts';

const INDEX = 'https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml';

export const envtestFolder = (version: string, env?: NodeJS.ProcessEnv): string =>
  cacheFolder(`envtest-${version}`, env);

/** Installs the newest envtest archive of a minor release, once, and returns the folder with its programs. */
export async function installFromEnvtest(
  version: string,
  { env = process.env, onProgress }: InstallOptions = {},
): Promise<string> {
  const folder = envtestFolder(version, env);
  await fillOnce(folder, async (draft) => {
    const index = env.STILLPOINT_ENVTEST_INDEX || INDEX;
    const { url, sha512 } = newestArchive(parse(String(await download(index, env))), version);
    onProgress?.(`Downloading ${url} into ${folder}`);
    const bytes = await download(url, env);
    if (createHash('sha512').update(bytes).digest('hex') !== sha512) {
      throw new UsageError(`${url} does not match its checksum in ${index}, so it was not unpacked.`);
    }
    const archive = `${draft}.tar.gz`;
    await Promise.all([writeFile(archive, bytes), mkdir(draft)]);
    // The programs are in controller-tools/envtest/.
    await run('tar', ['-xzf', archive, '-C', draft, '--strip-components=2']);
  });
  return folder;
}

function newestArchive(index: unknown, version: string): { url: string; sha512: unknown } {
  const platform = `${process.platform}-${process.arch === 'x64' ? 'amd64' : process.arch}`;
  const archive = Object.keys(valueAt(index, ['releases']) ?? {})
    .filter((release) => release.startsWith(`v${version}.`) && !release.includes('-'))
    .sort((a, b) => b.localeCompare(a, 'en', { numeric: true }))
    .map((release) => valueAt(index, ['releases', release, `envtest-${release}-${platform}.tar.gz`]))
    .find(Boolean);
  if (!archive) throw new UsageError(`envtest has no archive of Kubernetes ${version} for ${platform}.`);
  return { url: String(valueAt(archive, ['selfLink'])), sha512: valueAt(archive, ['hash']) };
}
