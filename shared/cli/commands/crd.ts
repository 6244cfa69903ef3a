import type { Command } from 'commander';
import { examples, logToStandardError } from '../options.ts';

export function addCrd(program: Command): void {
  program
    .command('crd')
    .description("print the CustomResourceDefinitions of functions' own kinds")
    .argument('<file...>', 'function files')
    .option('-n, --namespace <namespace>', 'for a kind with versions: where its operator is installed')
    .addHelpText('after', examples('stillpoint crd index.ts | kubectl apply --server-side -f -'))
    .hook('preAction', logToStandardError)
    .action(async (files: string[], { namespace }: { namespace?: string }) => {
      const { crdOf, definersIn } = await import('../../definition/crd.ts');
      const { isConverted } = await import('../../definition/versions.ts');
      const { converterOf } = await import('../../deploy/webhooks.ts');
      const { loadFunction } = await import('../../files/load-function.ts');
      const { toYaml } = await import('../../files/to-yaml.ts');
      const loaded = await Promise.all(files.map(loadFunction));
      if (!namespace && loaded.some(({ operator }) => operator.functions.some(isConverted)))
        console.error('warning: This CRD calls its conversion webhook in the namespace default. Give --namespace.');
      const crds = loaded.flatMap(({ operator }) =>
        definersIn(operator).map((fn) => crdOf(fn, converterOf(operator.name, namespace ?? 'default'))),
      );
      process.stdout.write(toYaml(crds));
    });
}
