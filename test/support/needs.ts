import { existsSync } from 'node:fs';
import { test } from 'vitest';
import { findBinaries } from '../../shared/local/cluster/binaries.ts';
import { cacheFolder } from '../../shared/local/cluster/cache.ts';
import { findMicromamba } from '../../shared/local/cluster/conda.ts';
import { findProgram } from '../../shared/local/cluster/programs.ts';

const { env } = process;

/** Whether this machine has, or can install, the programs that a laptop may lack. */
export const has = {
  'kube-controller-manager': !!(await findBinaries({ version: env.K8S_VERSION || undefined })).controllerManager,
  crane: !!(findProgram('crane', env.PATH) || findMicromamba(env)) || existsSync(cacheFolder('crane')),
};

/** `test`, for one that needs a program. Without the program, it is skipped and named. */
export function testWith(program: keyof typeof has) {
  if (has[program]) return test;
  return (name: string) => {
    console.log(`Skipped for want of ${program}: ${name}`);
    test.skip(name);
  };
}
