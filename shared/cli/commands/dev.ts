import type { Command } from 'commander';
import type { DevOptions } from '../../local/dev/dev.ts';
import { describeError } from '../describe-error.ts';
import { targetOption } from '../install-options.ts';
import { collect, examples } from '../options.ts';

export function addDev(program: Command): void {
  program
    .command('dev')
    .description('run functions against an embedded API server, and reload them on save')
    .argument('[file...]', 'function files, folders with an index.ts, or folders of those', ['.'])
    .option('-f, --filename <file>', 'objects to apply (default: the sample.yaml beside each function)', collect)
    .addOption(targetOption('knative', 'kubernetes'))
    .option('--once', 'exit when all is still; fail if a sample is not Synced')
    .option('--simulate-ready', 'mark workloads, pods, Jobs and claims ready, though nothing runs')
    .option('--kubernetes-version <minor>', 'the release of the embedded cluster, such as 1.30')
    .option('--context <name>', 'run against this real cluster instead, and install the CRDs there')
    .option('--kubeconfig <file>', 'where that context is (default: $KUBECONFIG, else ~/.kube/config)')
    .option('-n, --namespace <name>', "the one namespace to watch there (default: the context's)")
    .addHelpText(
      'after',
      examples(
        'stillpoint dev',
        'stillpoint dev index.ts -f samples/ --simulate-ready',
        'stillpoint dev functions --once',
        'stillpoint dev index.ts --target kubernetes',
        'stillpoint dev index.ts --context kind-kind -n sandbox',
      ),
    )
    .action(async (files: string[], options: DevOptions) => {
      const { dev } = await import('../../local/dev/dev.ts');
      await dev(files, options, describeError);
    });
}
