// What every esbuild run over a function file shares, so that it behaves the same when loaded and when built.
import { readFileSync, statSync } from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { type BuildFailure, type BuildOptions, formatMessages, type Plugin } from 'esbuild';
import { UsageError } from '../kube/errors.ts';
import { ANNOUNCEMENT } from '../telemetry/authors-metrics.ts';

const THIS_FILE = fileURLToPath(import.meta.url);

/** One of our modules, such as `runtime/start`, whether we run from source or compiled. */
export const ownModule = (name: string): string =>
  path.join(path.dirname(THIS_FILE), '..', `${name}${path.extname(THIS_FILE)}`);

export const isAuthors = (file: string): boolean =>
  !file.startsWith(path.dirname(ownModule('index')) + path.sep) && !file.split(path.sep).includes('node_modules');

/** `stillpoint` is always ours, to match the engine that runs it. zod and client-node are the author's if they have them. */
export const ownPackages: Plugin = {
  name: 'stillpoint',
  setup(build) {
    build.onResolve({ filter: /^stillpoint$/ }, () => ({ path: ownModule('index') }));
    build.onResolve({ filter: /^stillpoint\/schemas$/ }, () => ({ path: ownModule('schemas/index') }));
    build.onResolve(
      { filter: /^(zod|@kubernetes\/client-node)($|\/)/ },
      async ({ path: name, kind, resolveDir, pluginData }) => {
        if (pluginData === ownPackages) return undefined;
        const from = (folder: string) => build.resolve(name, { kind, resolveDir: folder, pluginData: ownPackages });
        const theirs = await from(resolveDir);
        return theirs.errors.length === 0 ? theirs : from(path.dirname(THIS_FILE));
      },
    );
  },
};

const announceMetrics: Plugin = {
  name: 'announce-metrics',
  setup: (build) =>
    build.onLoad({ filter: /[/\\]prom-client[/\\]index\.js$/, namespace: 'file' }, ({ path: file }) => ({
      contents: `${readFileSync(file, 'utf8')}\n;${ANNOUNCEMENT}`,
    })),
};

export const bundleOptions = {
  bundle: true,
  format: 'esm',
  platform: 'node',
  target: 'node20',
  logLevel: 'silent',
  plugins: [ownPackages, announceMetrics],
  // CommonJS dependencies call `require` for Node's own modules, and an ES module has none.
  banner: {
    js: "import{createRequire as __createRequire}from'node:module';const require=__createRequire(import.meta.url);",
  },
} satisfies BuildOptions;

/** The absolute path of the module that FILE means. A folder means its index.ts. */
export function functionEntry(file: string): string {
  const stats = (name: string) => statSync(name, { throwIfNoEntry: false });
  const entry = stats(file)?.isDirectory() ? path.join(file, 'index.ts') : file;
  if (!stats(entry))
    throw new UsageError(`${entry} does not exist. Name a function's file, or a folder with an index.ts.`);
  return path.resolve(entry);
}

export const isBuildFailure = (error: unknown): error is BuildFailure => error instanceof Error && 'errors' in error;

/** Each error with its file, line and source text. */
export async function describeFailure(file: string, { errors }: BuildFailure): Promise<string> {
  const messages = await formatMessages(errors, { kind: 'error' });
  return `${file} does not compile.\n\n${messages.join('').trimEnd()}`;
}
