// `stillpoint explore`: each sample in turn, with progress on standard error and what was found on standard output.
import { loadFunction } from '../../files/load-function.ts';
import { UsageError } from '../../kube/errors.ts';
import { describe, refOf, sameKind } from '../../kube/objects.ts';
import { explorerOf, hasField, inNewCluster } from '../../testing/explore/explore.ts';
import { ExplorationError } from '../../testing/explore/report.ts';
import { redirectKubeconfig } from '../../testing/explore/runs/kubeconfig.ts';
import { hasHooks } from '../../testing/explore/runs/run.ts';
import { readInputs } from './inputs.ts';

export interface ExploreCommandOptions {
  filename: string[];
  seed: number;
  cases: number;
  ignore?: string[];
  kubernetesVersion?: string;
}

/** Without a terminal, progress is told this many times. */
const PROGRESS_LINES = 10;
/** A client that is made as the file loads would be for the user's own cluster. It fails with this name instead. */
const NO_KUBECONFIG = '/exploring-has-a-kubeconfig-only-inside-a-hook';

export async function exploreSamples(file: string, options: ExploreCommandOptions): Promise<void> {
  const { filename, seed, cases, ignore: ignored = [], kubernetesVersion: version } = options;
  const restoreKubeconfig = redirectKubeconfig(NO_KUBECONFIG);
  const { operator } = await loadFunction(file).finally(restoreKubeconfig);
  const { parents, others } = await readInputs(operator, filename, { fallback: 'default' });
  if (parents.length === 0)
    throw new UsageError(`There is no parent in ${filename.join(', ')}, and a webhook cannot be explored.`);
  const onProgress = (done: number): void => {
    if (process.stderr.isTTY) process.stderr.write(`${done} of ${cases} cases\r`);
    else if (done % Math.ceil(cases / PROGRESS_LINES) === 0) console.error(`${done} of ${cases} cases`);
  };
  // One that no sample has is passed on, to be refused.
  const strays = ignored.filter((field) => !parents.some(({ fn, object }) => hasField(fn, object, field)));
  const sampled = parents.map(({ fn }) => fn.name);
  const explorers = await Promise.all(
    parents.map(async ({ fn, object: sample }) => {
      const read = parents.filter(
        ({ object }) => !sameKind(object, sample) && fn.reads.some((kind) => sameKind(kind, object)),
      );
      const objects = [...others, ...read].map(({ object }) => object);
      const ignore = ignored.filter((field) => strays.includes(field) || hasField(fn, sample, field));
      const explore = await explorerOf(operator, sample, { seed, cases, objects, ignore, onProgress }, sampled);
      return { name: describe(refOf(sample)), explore };
    }),
  );
  if (operator.functions.some(hasHooks))
    console.error("`effect` and `finalize` really run, with this shell's variables and credentials.");
  for (const { name, explore } of explorers) {
    console.error(`Exploring ${name} with seed ${seed}.`);
    try {
      const result = await inNewCluster(explore, version);
      console.log(`${name}: no fault in ${result.cases} cases.`);
      for (const hint of result.hints) console.log(`Hint: ${hint}`);
      for (const gap of result.unexplored) console.log(`Not explored: ${gap}`);
    } catch (error) {
      if (!(error instanceof ExplorationError)) throw error;
      console.log(`${name}: ${error.report}\nTo replay it: ${commandLine(file, { ...options, cases: error.cases })}`);
      process.exitCode = 1;
    }
  }
}

function commandLine(
  file: string,
  { filename, seed, cases, ignore = [], kubernetesVersion }: ExploreCommandOptions,
): string {
  const words = [
    ...['stillpoint', 'explore', file],
    ...filename.flatMap((name) => ['-f', name]),
    ...ignore.flatMap((field) => ['--ignore', field]),
    ...(kubernetesVersion ? ['--kubernetes-version', kubernetesVersion] : []),
    ...['--seed', String(seed), '--cases', String(cases)],
  ];
  return words.map((word) => (/^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(' ');
}
