import { type Command, InvalidArgumentError } from 'commander';
import {
  type InstallFlags,
  loadFunctions,
  manifestOptionsOf,
  printDenoVariables,
  tagOption,
  warn,
  withInstallOptions,
} from '../install-options.ts';
import { examples, logToStandardError } from '../options.ts';

type ManifestsFlags = InstallFlags & { kubernetesVersion?: number };

/** The minor release of Kubernetes that first serves ValidatingAdmissionPolicy. */
const POLICIES_SINCE = 30;

function minorOf(version: string): number {
  const minor = /^v?1\.(\d+)(\.|$)/.exec(version)?.[1];
  if (!minor) throw new InvalidArgumentError('Give a release of Kubernetes, such as 1.28.');
  return Number(minor);
}

export function addManifests(program: Command): void {
  withInstallOptions(program.command('manifests'))
    .description('print all that a cluster needs to run these functions or operators')
    .argument('<file...>', 'every function file of the installation')
    .addOption(tagOption())
    .option('--kubernetes-version <minor>', 'for a cluster older than 1.30, such as 1.28', minorOf)
    .addHelpText(
      'after',
      examples(
        'stillpoint manifests index.ts --namespace operators --registry ghcr.io/acme | kubectl apply --server-side --force-conflicts -f -',
        'stillpoint manifests a.ts b.ts -n shop --watch shop --registry ghcr.io/acme --tag 1.2.0 --target kubernetes',
        'stillpoint manifests index.ts -n operators --target deno --url https://website.acme.deno.net',
      ),
    )
    .hook('preAction', logToStandardError)
    .action(async (files: string[], { kubernetesVersion = POLICIES_SINCE, ...flags }: ManifestsFlags) => {
      const options = { ...manifestOptionsOf(flags), lacksPolicies: kubernetesVersion < POLICIES_SINCE };
      const { manifestsOf } = await import('../../deploy/manifests.ts');
      const { toYaml } = await import('../../files/to-yaml.ts');
      const operators = (await loadFunctions(files)).map(({ operator }) => operator);
      const { objects, warnings } = manifestsOf(operators, options);
      warnings.forEach(warn);
      process.stdout.write(toYaml(objects));
      await printDenoVariables(operators[0], options);
    });
}
