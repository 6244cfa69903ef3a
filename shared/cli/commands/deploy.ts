import type { Command } from 'commander';
import type { OperatorDefinition } from '../../definition/operator.ts';
import type { Image } from '../../deploy/image.ts';
import type { InstallStep } from '../../deploy/install/steps.ts';
import { baseOption, findCrane } from '../image-options.ts';
import {
  type InstallFlags,
  loadFunctions,
  manifestOptionsOf,
  printDenoVariables,
  warn,
  withInstallOptions,
} from '../install-options.ts';
import { connect, examples } from '../options.ts';
import { rolloutNote } from '../rollout-command.ts';
import { type StepFlags, stepOptionsOf, summary, withStepOptions } from '../step-output.ts';

type DeployFlags = InstallFlags & StepFlags & { base: string };

export function addDeploy(program: Command): void {
  withStepOptions(withInstallOptions(program.command('deploy')).addOption(baseOption()))
    .description('build, push and install functions or operators, and wait until they are ready')
    .argument('<file...>', 'function files; other functions of the installation stay as they are')
    .addHelpText(
      'after',
      examples(
        'stillpoint deploy index.ts --namespace operators --registry ghcr.io/acme',
        'stillpoint deploy index.ts -n operators --registry ghcr.io/acme --target kubernetes',
        'stillpoint deploy index.ts -n operators --registry ghcr.io/acme --watch shop,blog --dry-run',
      ),
    )
    .action(async (files: string[], flags: DeployFlags) => {
      const options = manifestOptionsOf(flags);
      const { deploy } = await import('../../deploy/deploy.ts');
      const loaded = await loadFunctions(files);
      const deployables = loaded.map(({ operator, file }) => ({
        operator,
        image: options.url ? undefined : () => imageFor(file, operator, flags),
      }));
      const client = await connect(flags);
      const taken: InstallStep[] = [];
      const changes = await deploy(client, deployables, options, stepOptionsOf(flags, taken));
      client.connection.close();
      const notes = loaded.flatMap(({ operator }, index) => rolloutNote(operator, files[index] ?? '', taken, flags));
      console.log([summary(changes, flags), ...notes].join('\n'));
      await printDenoVariables(loaded[0]?.operator, options);
    });
}

async function imageFor(file: string, operator: OperatorDefinition, { registry, base }: DeployFlags): Promise<Image> {
  const { bundleOf } = await import('../../deploy/bundle/bundle.ts');
  const { imageOf } = await import('../../deploy/image.ts');
  const { servesWebhooks } = await import('../../definition/operator.ts');
  const bundle = await bundleOf(file, 'knative', warn, servesWebhooks(operator));
  return imageOf(bundle, { crane: await findCrane(), base, repository: `${registry}/${operator.name}` });
}
