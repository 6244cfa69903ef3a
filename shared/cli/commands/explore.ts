import { type Command, InvalidArgumentError } from 'commander';
import type { ExploreCommandOptions } from '../explain/explore.ts';
import { collect, examples, filenameOption } from '../options.ts';

function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('Give a whole number.');
  return Number(text);
}

export function addExplore(program: Command): void {
  program
    .command('explore')
    .description('look for faults with generated edits and crashes, in an embedded API server')
    .argument('<file>', 'a function file')
    .addOption(filenameOption('the samples, and any objects that the function looks up').makeOptionMandatory())
    .option('--seed <n>', 'the same seed gives the same cases', wholeNumber, 1)
    .option('--cases <n>', 'how many to run for each sample', wholeNumber, 200)
    .option('--ignore <field>', 'a field that may change nothing (repeatable)', collect)
    .option('--kubernetes-version <minor>', 'the release of the embedded cluster, such as 1.30')
    .addHelpText(
      'after',
      examples(
        'stillpoint explore index.ts -f sample.yaml',
        'stillpoint explore index.ts -f sample.yaml --seed 7 --cases 1000 --ignore spec.note',
      ),
    )
    .action(async (file: string, options: ExploreCommandOptions) => {
      const { exploreSamples } = await import('../explain/explore.ts');
      await exploreSamples(file, options);
    });
}
