import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { findBinaries } from '../../../shared/local/cluster/binaries.ts';
import { tool } from '../../support/tools.ts';

const fileOf = (relative: string): string => fileURLToPath(new URL(relative, import.meta.url));

/**
 * The command line that runs `command` beside a new cluster, in network, mount and process namespaces of their own.
 * No link leads out of them, and the kernel removes all that is in them when the command ends.
 */
export async function isolated(command: string[], knativeFolder?: string): Promise<string[]> {
  // Nothing can be downloaded from inside.
  await Promise.all([findBinaries({ controllerManager: true }), tool('crane')]);
  return [
    ...['unshare', '--net', '--mount', '--pid', '--mount-proc', '--kill-child'],
    ...[process.execPath, '--import', fileOf('../../support/typescript.js'), fileOf('main.ts')],
    ...(knativeFolder ? ['--knative', path.resolve(knativeFolder)] : []),
    ...['--', ...command],
  ];
}
