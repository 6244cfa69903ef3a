import type { Command } from 'commander';
import type { PlanOptions } from '../explain/print-plan.ts';
import { examples, filenameOption, logToStandardError, outputOption, withClusterOptions } from '../options.ts';

// As with kubectl diff, 1 means only that something would change.
const FAILED = 2;

export function addPlan(program: Command): void {
  withClusterOptions(program.command('plan'))
    .description('show, by dry run, what a function would change in a cluster')
    .argument('<file>', 'a function file')
    .addOption(filenameOption('resources to plan instead of the live ones'))
    .option('-n, --namespace <namespace>', "only this namespace (default: all, or with -f, the context's)")
    .addOption(outputOption('text', 'json'))
    .addHelpText(
      'after',
      examples(
        'stillpoint plan index.ts                   what would this version do to every live resource?',
        'stillpoint plan index.ts -f edited.yaml    what would this edit do?',
      ),
    )
    .addHelpText('after', '\nExit code: 0 if nothing would change, 1 if something would, 2 for a refusal or an error.')
    .exitOverride(({ exitCode }) => process.exit(exitCode && FAILED))
    .hook('preAction', logToStandardError)
    .action(async (file: string, options: PlanOptions) => {
      process.exitCode = FAILED;
      const { printPlan } = await import('../explain/print-plan.ts');
      process.exitCode = { still: 0, changes: 1, refused: FAILED }[await printPlan(file, options)];
    });
}
