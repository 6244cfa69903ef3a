import { existsSync } from 'node:fs';
import { messageOf, UsageError } from '../../kube/errors.ts';
import type { InstallOptions } from './cache.ts';
import { findMicromamba, installFromConda } from './conda.ts';
import { envtestFolder, installFromEnvtest } from './envtest.ts';
import { findProgram, run } from './programs.ts';

export const DEFAULT_VERSION = '1.34';

export interface Binaries {
  /** Such as `1.34.3`. */
  version: string;
  etcd: string;
  apiServer: string;
  /** Its help lists the gate. In a release that lacks it, or has locked it, setting it is fatal. */
  hasWatchListGate: boolean;
  controllerManager?: string;
  kubectl?: string;
}

export interface BinaryOptions extends InstallOptions {
  /** A minor release, such as `1.30`. Left out, any release in `KUBEBUILDER_ASSETS` will do. */
  version?: string;
  /** If true, a source that lacks kube-controller-manager is passed over. */
  controllerManager?: boolean;
}

type Source = [name: string, folder: () => string | undefined | Promise<string>];

/** Takes those in `KUBEBUILDER_ASSETS`, or installs from conda-forge, or else from an envtest archive. */
export async function findBinaries(options: BinaryOptions = {}): Promise<Binaries> {
  const { env = process.env } = options;
  const wanted = options.version === undefined ? undefined : minorRelease(options.version);
  const version = wanted ?? DEFAULT_VERSION;
  const sources: Source[] = [['KUBEBUILDER_ASSETS', () => env.KUBEBUILDER_ASSETS], ...installers(version, options)];
  const problems: string[] = [];
  for (const [name, folder] of sources) {
    try {
      return await inspect(await folder(), { ...options, version: wanted });
    } catch (error) {
      problems.push(`  ${name}: ${messageOf(error)}`);
    }
  }
  const programs = options.controllerManager
    ? 'etcd, kube-apiserver and kube-controller-manager'
    : 'etcd and kube-apiserver';
  const remedies = [
    ...(condaHasControlPlane() && !findMicromamba(env) ? ['Install micromamba (https://mamba.readthedocs.io).'] : []),
    'Set KUBEBUILDER_ASSETS to a folder with these programs.',
    ...(options.controllerManager ? ['Leave out `controllerManager: true`, and do without garbage collection.'] : []),
  ];
  const lines = [
    `Found no ${programs} ${version}.`,
    ...problems,
    'What would help:',
    ...remedies.map((line) => `  ${line}`),
  ];
  throw new UsageError(lines.join('\n'));
}

const condaHasControlPlane = (): boolean => process.platform === 'linux' && process.arch === 'x64';

function installers(version: string, options: BinaryOptions): Source[] {
  const packages = [`kubernetes-server=${version}`, `kubernetes-client=${version}`, 'etcd'];
  const conda: Source[] = condaHasControlPlane()
    ? [['conda-forge', () => installFromConda(`kubernetes-${version}`, packages, options)]]
    : [];
  // An envtest archive has no controller manager.
  if (options.controllerManager) return conda;
  const envtest: Source = ['envtest', () => installFromEnvtest(version, options)];
  // Where micromamba has failed before, it would hold up every start.
  return existsSync(envtestFolder(version, options.env)) ? [envtest, ...conda] : [...conda, envtest];
}

function minorRelease(version: string): string {
  const minor = /^v?(1\.\d+)$/.exec(String(version).trim())?.[1];
  if (!minor) throw new UsageError(`"${version}" is not a minor release of Kubernetes. Give one such as "1.34".`);
  return minor;
}

async function inspect(folder: string | undefined, wanted: BinaryOptions): Promise<Binaries> {
  if (!folder) throw new Error('not set.');
  const need = (name: string): string => {
    const file = findProgram(name, folder);
    if (!file) throw new Error(`has no ${name}.`);
    return file;
  };
  const controllerManager = wanted.controllerManager
    ? need('kube-controller-manager')
    : findProgram('kube-controller-manager', folder);
  const apiServer = need('kube-apiserver');
  const etcd = need('etcd');
  const [release, help] = await Promise.all([run(apiServer, ['--version']), run(apiServer, ['--help'])]);
  const hasWatchListGate = /\bWatchList=true\|false/.test(help.stdout);
  const version = /\d+\.\d+\.\d+/.exec(release.stdout)?.[0] ?? 'of an unknown release';
  if (wanted.version && !version.startsWith(`${wanted.version}.`)) throw new Error(`has kube-apiserver ${version}.`);
  return { version, etcd, apiServer, hasWatchListGate, controllerManager, kubectl: findProgram('kubectl', folder) };
}
