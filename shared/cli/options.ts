// What several commands share. Every command loads this file, so it imports nothing heavy.

import { type Command, Option } from 'commander';
import type { KubeClient } from '../kube/client.ts';
import type { ClusterChoice } from '../kube/kubeconfig.ts';
import { onceEach } from '../kube/warnings.ts';

export type { ClusterChoice };

export const withClusterOptions = (command: Command): Command =>
  command
    .option('--kubeconfig <file>', 'the kubeconfig to use (default: $KUBECONFIG, else ~/.kube/config)')
    .option('--context <name>', 'the context to use (default: the current one)');

/** Connects to the cluster that `withClusterOptions` names. */
export async function connect({ kubeconfig, context }: ClusterChoice): Promise<KubeClient> {
  const { KubeClient } = await import('../kube/client.ts');
  const client = await KubeClient.connect({ kubeconfig, context });
  return client.within({ warn: onceEach((message) => console.error(`warning: ${message}`)) });
}

/** The parser of an option that may be repeated. */
export const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

/** For `command.addHelpText('after', examples(...))`. */
export const examples = (...lines: string[]): string => `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}`;

export const filenameOption = (what: string): Option =>
  new Option('-f, --filename <file>', `${what}: a file, a folder, or - for standard input (repeatable)`).argParser(
    collect,
  );

/** The first format is the default. */
export const outputOption = (...formats: [string, ...string[]]): Option =>
  new Option('-o, --output <format>', 'what to print').choices(formats).default(formats[0]);

/** A `preAction` hook for a command whose output goes to another program, where a function's logs would break it. */
export function logToStandardError(): void {
  globalThis.console = new console.Console(process.stderr);
}
