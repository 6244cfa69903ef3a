import type { Command } from 'commander';
import { examples } from '../options.ts';

export function addTypes(program: Command): void {
  program
    .command('types')
    .description('print a module with a typed constant for the kind of each CustomResourceDefinition')
    .argument('<crd-file...>', 'files or folders with CRDs, or - for standard input')
    .addHelpText(
      'after',
      examples(
        'stillpoint types cert-manager.yaml > cert-manager.ts',
        'kubectl get crd gateways.gateway.networking.k8s.io -o yaml | stillpoint types - > gateway.ts',
      ),
    )
    .action(async (files: string[]) => {
      const { readManifests } = await import('../../files/read-manifests.ts');
      const { customKindsIn } = await import('../types/custom-kinds.ts');
      const { moduleOf } = await import('../types/module.ts');
      process.stdout.write(moduleOf(customKindsIn(await readManifests(files))));
    });
}
