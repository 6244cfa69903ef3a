import type { Command } from 'commander';
import { replaceGenerated } from '../generated-files.ts';
import {
  type InstallFlags,
  loadFunctions,
  manifestOptionsOf,
  registryOption,
  tagOption,
  targetOption,
  warn,
  withKnativeOptions,
  withWebhookOptions,
} from '../install-options.ts';
import { examples, logToStandardError } from '../options.ts';

export function addChart(program: Command): void {
  withKnativeOptions(
    withWebhookOptions(program.command('chart'))
      .description('write a Helm chart that installs these functions or operators')
      .argument('<file...>', 'function files')
      .requiredOption('--out <folder>', 'where the chart goes; a chart of several files is named after it')
      .addOption(registryOption('where the images are kept, such as ghcr.io/acme'))
      .addOption(tagOption())
      .addOption(targetOption('kubernetes', 'knative')),
  )
    .addHelpText(
      'after',
      examples(
        'stillpoint chart index.ts --out chart --registry ghcr.io/acme --tag 1.2.0',
        'helm upgrade --install postgres ./chart --namespace operators --create-namespace',
      ),
    )
    .hook('preAction', logToStandardError)
    .action(async (files: string[], { out, ...flags }: InstallFlags & { out: string; tag: string }) => {
      const options = manifestOptionsOf(flags);
      const { chartOf, GENERATED } = await import('../../deploy/chart/chart.ts');
      const { nameAfter } = await import('../scaffold.ts');
      const operators = (await loadFunctions(files)).map(({ operator }) => operator);
      const name = (operators.length === 1 && operators[0]?.name) || nameAfter(out);
      const chart = chartOf(operators, { ...options, name, tag: flags.tag });
      chart.warnings.forEach(warn);
      await replaceGenerated(out, chart.files, GENERATED);
      console.error(`wrote the chart ${name} to ${out}`);
    });
}
