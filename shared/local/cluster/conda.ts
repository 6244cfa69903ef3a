import path from 'node:path';
import { messageOf, UsageError } from '../../kube/errors.ts';
import { cacheFolder, fillOnce, type InstallOptions } from './cache.ts';
import { findProgram, run } from './programs.ts';

/** Its installer leaves a shell function and MAMBA_EXE, and may leave PATH alone. */
export const findMicromamba = (env: NodeJS.ProcessEnv): string | undefined =>
  findProgram('micromamba', env.PATH) ?? env.MAMBA_EXE;

/**
 * Installs conda-forge packages into the cache, once, and returns the folder with their programs.
 * The environment is moved after it is made, which suits compiled programs and would break scripts.
 */
export async function installFromConda(
  name: string,
  packages: string[],
  { env = process.env, onProgress }: InstallOptions = {},
): Promise<string> {
  const folder = cacheFolder(name, env);
  await fillOnce(folder, async (draft) => {
    const micromamba = findMicromamba(env);
    if (!micromamba) throw new UsageError('micromamba is not installed.');
    onProgress?.(`Installing ${packages.join(', ')} from conda-forge into ${folder}`);
    const create = ['create', '--yes', '--quiet', '--prefix', draft, '--override-channels', '--channel', 'conda-forge'];
    await run(micromamba, [...create, ...packages], { env }).catch((error: unknown) => {
      throw new UsageError(`micromamba could not install ${packages.join(', ')}. ${messageOf(error).trim()}`);
    });
  });
  return path.join(folder, 'bin');
}
