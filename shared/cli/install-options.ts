// The options that `manifests`, `build`, `deploy` and `undeploy` share.
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { OperatorDefinition } from '../definition/operator.ts';
import type { ManifestOptions } from '../deploy/manifests.ts';
import type { Target } from '../deploy/operator-pod.ts';
import type { LoadedFunction } from '../files/load-function.ts';
import { UsageError } from '../kube/errors.ts';

export interface InstallFlags extends Omit<ManifestOptions, 'watchNamespaces' | 'images'> {
  watch?: string[];
  target: Target;
}

export const matching =
  (pattern: RegExp, wanted: string) =>
  (value: string): string => {
    if (!pattern.test(value)) throw new InvalidArgumentError(`Give ${wanted}.`);
    return value;
  };

function registry(value: string): string {
  const repository = /^[A-Za-z0-9][A-Za-z0-9.-]*(:\d+)?(\/[a-z0-9]+([._-]+[a-z0-9]+)*)*$/;
  const wanted = 'a host and a lower-case path, without a scheme or a tag, such as ghcr.io/acme';
  return matching(repository, wanted)(value.trim().replace(/\/+$/, ''));
}

function httpUrl(value: string): string {
  const url = URL.canParse(value) ? new URL(value) : undefined;
  if (url?.protocol === 'http:' || url?.protocol === 'https:') return url.href;
  throw new InvalidArgumentError('Give a whole URL that starts with https:// or http://.');
}

function namespaces(value: string, earlier: string[] = []): string[] {
  const names = value.split(/[\s,]+/).filter(Boolean);
  // An unset shell variable must not widen the rights to the whole cluster.
  if (names.length === 0) throw new InvalidArgumentError('Give a namespace, or leave the option out to watch all.');
  return [...earlier, ...names];
}

export const registryOption = (description: string): Option =>
  new Option('--registry <registry>', description).argParser(registry);

export const tagOption = (): Option =>
  new Option('--tag <tag>', 'the tag of the images')
    .default('latest')
    .argParser(matching(/^\w[\w.-]{0,127}$/, 'letters, digits, dots and hyphens'));

/** The first is the default. */
export const targetOption = (...targets: [Target, ...Target[]]): Option =>
  new Option('--target <target>', 'where it runs; kubernetes is a plain Deployment, and needs no Knative')
    .choices(targets)
    .default(targets[0]);

export const anyTargetOption = (): Option => targetOption('knative', 'kubernetes', 'deno');

export const withPlaceOptions = (command: Command): Command =>
  command
    .requiredOption('-n, --namespace <namespace>', 'where the functions are installed')
    .option('--installation <name>', 'functions with the same name share a Broker and its sources', 'stillpoint');

export const withKnativeOptions = (command: Command): Command =>
  command
    .option('--broker <name>', "use this existing Broker in the namespace, such as Kafka's")
    .addOption(
      new Option(
        '--source <source>',
        "who watches: Knative's ApiServerSource (the default), or Stillpoint's own watcher",
      ).choices(['apiserver', 'builtin']),
    )
    .option('--dead-letter-sink <url>', 'where events go when their retries have run out', httpUrl)
    .option('--oidc', "admit only the function's Triggers (needs Knative's authentication-oidc feature)")
    .option('--retry-after', "let the broker wait out short timers (needs Knative's delivery-retryafter feature)");

const between =
  (least: number, most: number) =>
  (value: string): number => {
    if (/^\d+$/.test(value) && Number(value) >= least && Number(value) <= most) return Number(value);
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
  };

export const withWebhookOptions = (command: Command): Command =>
  command
    .option('--webhook-port <port>', "where the webhooks' pods listen (at first: 10250)", between(1024, 65_535))
    .option('--webhook-replicas <count>', 'how many of them run (default: 2)', between(1, 100));

export const withInstallOptions = (command: Command): Command =>
  withKnativeOptions(
    withWebhookOptions(withPlaceOptions(command))
      .addOption(registryOption('where the images are kept, such as ghcr.io/acme'))
      .option('--watch <namespaces>', 'watch only these namespaces, separated by commas (default: all)', namespaces)
      .addOption(anyTargetOption())
      .option('--url <url>', 'with --target deno: the address of the app', httpUrl),
  );

const KNATIVE_FLAGS = {
  broker: 'broker',
  source: 'source',
  deadLetterSink: 'dead-letter-sink',
  oidc: 'oidc',
  retryAfter: 'retry-after',
};

export function manifestOptionsOf({ watch, ...options }: InstallFlags): ManifestOptions {
  const { target } = options;
  const [, misplaced] = Object.entries(KNATIVE_FLAGS).find(([key]) => target === 'kubernetes' && key in options) ?? [];
  if (misplaced) throw new UsageError(`--${misplaced} is about Knative's events, and --target kubernetes has none.`);
  if (target === 'deno' && !options.url) throw new UsageError('--target deno needs --url, the address of the app.');
  if (target !== 'deno' && options.url) throw new UsageError('--url needs --target deno.');
  if (target !== 'deno' && !options.registry) throw new UsageError('Give --registry, such as ghcr.io/acme.');
  return { ...options, watchNamespaces: watch };
}

export async function loadFunctions(files: string[]): Promise<LoadedFunction[]> {
  const { loadFunction } = await import('../files/load-function.ts');
  return Promise.all(files.map(loadFunction));
}

export const warn = (message: string): void => console.error(`warning: ${message}`);

/** On Knative these are in the Service. An app on Deno Deploy must be given them by hand. */
export async function printDenoVariables(
  operator: OperatorDefinition | undefined,
  options: ManifestOptions,
): Promise<void> {
  if (!operator || !options.url) return;
  const { denoInstructions } = await import('../deploy/deno.ts');
  console.error(denoInstructions(operator, options));
}
