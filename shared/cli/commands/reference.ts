import type { Command } from 'commander';
import { examples, logToStandardError } from '../options.ts';

export function addReference(program: Command): void {
  program
    .command('reference')
    .description("print every field of functions' own kinds, as Markdown")
    .argument('<file...>', 'function files')
    .addHelpText('after', examples('stillpoint reference index.ts > reference.md'))
    .hook('preAction', logToStandardError)
    .action(async (files: string[]) => {
      const { definersIn } = await import('../../definition/crd.ts');
      const { referenceOf } = await import('../../definition/reference.ts');
      const { loadFunction } = await import('../../files/load-function.ts');
      const loaded = await Promise.all(files.map(loadFunction));
      const kinds = loaded.flatMap(({ operator }) => definersIn(operator).map(referenceOf));
      process.stdout.write(['# API reference\n', ...kinds].join('\n'));
    });
}
