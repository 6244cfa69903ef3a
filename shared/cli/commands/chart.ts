import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import path from 'node:path';
import type { Command } from 'commander';
import { UsageError } from '../../kube/errors.ts';
import {
  type InstallFlags,
  loadFunctions,
  manifestOptionsOf,
  registryOption,
  tagOption,
  targetOption,
  warn,
  withKnativeOptions,
} from '../install-options.ts';
import { examples, logToStandardError } from '../options.ts';

export function addChart(program: Command): void {
  withKnativeOptions(
    program
      .command('chart')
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
      if (out === '') throw new UsageError('--out is empty. For this folder, give a dot.');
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

/** Files without the mark are the user's, and stay as they are. */
async function replaceGenerated(folder: string, files: Record<string, string>, mark: string): Promise<void> {
  const isOurs = (file: string): boolean => readFileSync(file, 'utf8').includes(mark);
  const taken = Object.keys(files)
    .map((name) => path.join(folder, name))
    .filter((file) => existsSync(file) && !isOurs(file));
  if (taken.length > 0) throw new UsageError(`This command did not write ${taken.join(', ')}. Give another --out.`);
  const templates = path.join(folder, 'templates');
  await mkdir(templates, { recursive: true });
  for (const entry of readdirSync(templates, { withFileTypes: true })) {
    const file = path.join(templates, entry.name);
    if (entry.isFile() && isOurs(file)) await rm(file);
  }
  for (const [name, text] of Object.entries(files)) await writeFile(path.join(folder, name), text);
}
