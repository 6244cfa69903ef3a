import type { Command } from 'commander';
import type { RolloutOptions } from '../explain/run-rollout.ts';
import { examples, logToStandardError, outputOption, withClusterOptions } from '../options.ts';

const VERBS = {
  status: 'show how far the rollout has come, and why it has halted',
  pause: 'move no further resource, to this release or a later one',
  resume: 'go on after a pause or a halt',
} as const;

export function addRollout(program: Command): void {
  const rollout = program
    .command('rollout')
    .description("follow or steer the waves in which a release restarts its resources' pods")
    .addHelpText(
      'after',
      examples('stillpoint rollout status index.ts', 'stillpoint rollout resume index.ts --namespace operators'),
    );
  for (const verb of ['status', 'pause', 'resume'] as const) {
    withClusterOptions(rollout.command(verb))
      .description(VERBS[verb])
      .argument('<file>', 'the function file')
      .option('-n, --namespace <namespace>', 'where the function is installed (default: wherever it is found)')
      .addOption(outputOption('text', 'json'))
      .hook('preAction', logToStandardError)
      .action(async (file: string, options: RolloutOptions) => {
        await (await import('../explain/run-rollout.ts')).runRollout(verb, file, options);
      });
  }
}
