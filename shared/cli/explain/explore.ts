// `stillpoint explore`: each sample in turn, with progress on standard error and what was found on standard output.
import { loadFunction } from '../../files/load-function.ts';
import { describe, refOf, sameKind } from '../../kube/objects.ts';
import { exploreFunction } from '../../testing/explore/explore.ts';
import { ExplorationError } from '../../testing/explore/report.ts';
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

export async function exploreSamples(file: string, options: ExploreCommandOptions): Promise<void> {
  const { filename, seed, cases, ignore, kubernetesVersion: version } = options;
  const { operator } = await loadFunction(file);
  const { parents, others } = await readInputs(operator, filename, { fallback: 'default' });
  for (const { fn, object: sample } of parents) {
    const name = describe(refOf(sample));
    const read = parents.filter(
      ({ object }) => !sameKind(object, sample) && fn.reads.some((kind) => sameKind(kind, object)),
    );
    const objects = [...others, ...read].map(({ object }) => object);
    const onProgress = (done: number): void => {
      if (process.stderr.isTTY) process.stderr.write(`${done} of ${cases} cases\r`);
      else if (done % Math.ceil(cases / PROGRESS_LINES) === 0) console.error(`${done} of ${cases} cases`);
    };
    console.error(`Exploring ${name} with seed ${seed}.`);
    try {
      const result = await exploreFunction(operator, sample, {
        seed,
        cases,
        objects,
        ignore,
        version,
        onProgress,
      });
      console.log(`${name}: no fault in ${result.cases} cases.`);
      for (const hint of result.hints) console.log(`Hint: ${hint}`);
      for (const gap of result.unexplored) console.log(`Not explored: ${gap}`);
    } catch (error) {
      if (!(error instanceof ExplorationError)) throw error;
      console.log(`${error.report}\nTo replay it: ${commandLine(file, { ...options, cases: error.cases })}`);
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
