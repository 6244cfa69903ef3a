import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { build, type Plugin } from 'esbuild';
import { digest } from '../apply/digest.ts';
import { isDefinition, LONE_WEBHOOK, type OperatorDefinition, operatorOf } from '../definition/operator.ts';
import { isPermanent } from '../definition/permanent-error.ts';
import { isWebhook } from '../definition/webhook.ts';
import { messageOf, UsageError } from '../kube/errors.ts';
import { bundleOptions, describeFailure, functionEntry, isAuthors, isBuildFailure } from './bundling.ts';
import { onLocatedModule, pinnedInPlace } from './file-references.ts';
import { holds, pathsAt } from './shipped.ts';

export interface LoadedFunction {
  operator: OperatorDefinition;
  /** The absolute path of its module. */
  file: string;
  /** The absolute paths of the author's files that it is made of. */
  sources: string[];
  /** A digest of all that it is made of. */
  build: string;
}

/** A function file that cannot be used as it is. A change to one of `sources` may mend it. */
export class LoadError extends UsageError {
  readonly sources: string[];

  constructor(message: string, sources: string[]) {
    super(message);
    this.sources = sources;
  }
}

/** Compiles and runs a function file, afresh on every call. */
export async function loadFunction(file: string): Promise<LoadedFunction> {
  const entry = functionEntry(file);
  const folder = await mkdtemp(path.join(tmpdir(), 'stillpoint-'));
  try {
    const outfile = path.join(folder, 'function.mjs');
    const { code, sources, build } = await compile(file, entry, outfile);
    await writeFile(outfile, code);
    process.setSourceMapsEnabled(true);
    const module = await import(pathToFileURL(outfile).href).catch((error: unknown) => {
      throw new LoadError(`${file}: ${describeThrow(error, sources)}`, sources);
    });
    if (isDefinition(module.default)) return { operator: operatorOf(module.default), file: entry, sources, build };
    if (isWebhook(module.default)) throw new LoadError(`${file}: ${LONE_WEBHOOK}`, sources);
    const problem =
      'default' in module
        ? 'has a default export that is not a Stillpoint function or operator'
        : 'has no default export';
    throw new LoadError(`${file} ${problem}. Write: export default defineFunction({ ... })`, sources);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

interface Compiled extends Pick<LoadedFunction, 'sources' | 'build'> {
  code: string;
}

async function compile(file: string, entry: string, outfile: string): Promise<Compiled> {
  const inputs = new Set<string>();
  // Their paths are noted too, since a file that is missing now may arrive.
  const named: { target: string; module: string }[] = [];
  const noteInputs: Plugin = {
    name: 'note-inputs',
    setup: (bundler) => bundler.onLoad({ filter: /./, namespace: 'file' }, (input) => void inputs.add(input.path)),
  };
  const keepLocations = onLocatedModule(({ file: module, references }, source) => {
    for (const { target } of references) if (!holds(target, module)) named.push({ target, module });
    return pinnedInPlace(module, source);
  });
  try {
    const { outputFiles } = await build({
      ...bundleOptions,
      plugins: [...bundleOptions.plugins, noteInputs, keepLocations],
      entryPoints: [entry],
      absWorkingDir: process.cwd(),
      outfile,
      write: false,
      sourcemap: 'inline',
      sourcesContent: false,
    });
    const shipped = named.flatMap(({ target, module }) => pathsAt(target, module));
    return {
      code: outputFiles[0]?.text ?? '',
      sources: authorsFiles(entry, [
        ...inputs,
        ...named.map(({ target }) => target),
        ...shipped.map((each) => each.path),
      ]),
      build: digestOfFiles([...inputs, ...new Set(shipped.flatMap((each) => (each.isFolder ? [] : each.path)))]),
    };
  } catch (error) {
    if (!isBuildFailure(error)) throw error;
    const broken = error.errors.flatMap(({ location }) => location?.file ?? []);
    throw new LoadError(await describeFailure(file, error), authorsFiles(entry, broken));
  }
}

/** Of their contents, because the compiled code holds paths, which differ from one folder to the next. */
const digestOfFiles = (files: string[]): string =>
  digest(files.map((file) => hash('sha256', readFileSync(file))).sort());

const authorsFiles = (entry: string, inputs: string[]): string[] => [
  ...new Set([entry, ...inputs.map((input) => path.resolve(input)).filter(isAuthors)]),
];

/** The message, and of the stack only the author's lines. */
export function describeThrow(error: unknown, sources: string[]): string {
  if (!(error instanceof Error) || error.name === 'UsageError' || isPermanent(error)) return messageOf(error);
  const frames = (error.stack ?? '').split('\n').filter((line) => /^\s+at /.test(line));
  return [String(error), ...frames.filter((line) => sources.some((source) => line.includes(source)))].join('\n');
}
