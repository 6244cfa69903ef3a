import type { Command } from 'commander';
import { examples, logToStandardError } from '../options.ts';

export function addCrd(program: Command): void {
  program
    .command('crd')
    .description("print the CustomResourceDefinitions of functions' own kinds")
    .argument('<file...>', 'function files')
    .addHelpText('after', examples('stillpoint crd index.ts | kubectl apply --server-side -f -'))
    .hook('preAction', logToStandardError)
    .action(async (files: string[]) => {
      const { crdOf, definersIn } = await import('../../definition/crd.ts');
      const { loadFunction } = await import('../../files/load-function.ts');
      const { toYaml } = await import('../../files/to-yaml.ts');
      const loaded = await Promise.all(files.map(loadFunction));
      process.stdout.write(toYaml(loaded.flatMap(({ operator }) => definersIn(operator)).map((fn) => crdOf(fn))));
    });
}
