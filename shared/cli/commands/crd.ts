import type { Command } from 'commander';
import { UsageError } from '../../kube/errors.ts';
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
      const { installationOf } = await import('../../deploy/installation.ts');
      const { converterOf } = await import('../../deploy/webhook-objects.ts');
      const { loadFunction } = await import('../../files/load-function.ts');
      const { toYaml } = await import('../../files/to-yaml.ts');
      const loaded = await Promise.all(files.map(loadFunction));
      const converted = loaded.flatMap(({ operator }) => operator.functions).find(isConverted);
      if (converted && namespace === undefined) {
        throw new UsageError(
          `${converted.resource.kind} has versions, and its CRD must name their webhook. ` +
            'Give --namespace, where the operator is installed.',
        );
      }
      const home = namespace === undefined ? undefined : installationOf({ namespace }).namespace;
      const crds = loaded.flatMap(({ operator }) =>
        definersIn(operator).map((fn) => crdOf(fn, home ? converterOf(operator.name, home) : undefined)),
      );
      process.stdout.write(toYaml(crds));
    });
}
