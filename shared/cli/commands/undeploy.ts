import { existsSync, statSync } from 'node:fs';
import path from 'node:path';
import type { Command } from 'commander';
import { loadFunctions, withPlaceOptions } from '../install-options.ts';
import { connect, examples } from '../options.ts';
import { type StepFlags, stepOptionsOf, summary, withStepOptions } from '../step-output.ts';

type UndeployFlags = StepFlags & { namespace: string; installation: string };

/** A function's name may also be that of a folder that holds something else, such as its manifests. */
const isOnDisk = (word: string): boolean =>
  existsSync(word) && (statSync(word).isFile() || existsSync(path.join(word, 'index.ts')));

export function addUndeploy(program: Command): void {
  withStepOptions(withPlaceOptions(program.command('undeploy')))
    .description("remove functions from a cluster; CRDs, users' resources and their children stay")
    .argument('<function...>', 'function files, or the names of functions or operators')
    .addHelpText(
      'after',
      examples(
        'stillpoint undeploy index.ts --namespace operators',
        'stillpoint undeploy website -n operators --dry-run',
      ),
    )
    .action(async (functions: string[], flags: UndeployFlags) => {
      const { undeploy } = await import('../../deploy/undeploy.ts');
      const loaded = await loadFunctions(functions.filter(isOnDisk));
      const names = [...loaded.map(({ operator }) => operator.name), ...functions.filter((each) => !isOnDisk(each))];
      const { namespace, installation } = flags;
      const client = await connect(flags);
      const changes = await undeploy(client, names, { namespace, installation }, stepOptionsOf(flags));
      client.connection.close();
      console.log(summary(changes, flags));
    });
}
