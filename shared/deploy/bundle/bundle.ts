// An operator and the runtime as one file that needs nothing installed.
import { hash } from 'node:crypto';
import { isBuiltin } from 'node:module';
import path from 'node:path';
import { build, type Metafile, type Plugin } from 'esbuild';
import { digest } from '../../apply/digest.ts';
import { bundleOptions, describeFailure, isBuildFailure, ownModule } from '../../files/bundling.ts';
import { UsageError } from '../../kube/errors.ts';
import { SOURCE_LINES } from '../../telemetry/source-lines.ts';
import type { Target } from '../operator-pod.ts';
import { deferRareCode } from './deferred.ts';
import { kubeConfigOnDemand } from './kube-config-on-demand.ts';
import { licencesOf, packageFolderOf } from './licences.ts';
import { type Cargo, shipFiles } from './ship-files.ts';
import { sourceLinesOf } from './source-map.ts';

/** Contents by path. */
export type Bundle = Record<string, string | Buffer> & Record<typeof MAIN, string>;

export const MAIN = 'main.mjs';
/** Stands for the digest of the bundle, which is known only once it is made. A string could be wrapped. */
const BUILD_MARK = '__stillpoint_build__';
const LICENCES = 'LICENSES.txt';

/** `homedir` throws for a uid that the image does not know, and any package may call it as it loads. */
const ENSURE_HOME = "if(!process.env.HOME)try{require('node:os').homedir()}catch{process.env.HOME='/'}";

/** It keeps `deno deploy` from taking a parent folder's. That command refuses a `deploy` key that it has not written. */
const DENO_CONFIG = '{}\n';

/** An `import` of one of Node's modules runs all its lazy getters, and is run even for code that never is. */
const requiredBuiltins: Plugin = {
  name: 'required-builtins',
  setup(bundler) {
    bundler.onResolve({ filter: /^(node:)?[a-z_0-9/]+$/ }, ({ path: name, namespace }) => {
      if (!isBuiltin(name)) return undefined;
      return namespace === 'builtin' ? { external: true } : { path: name.replace('node:', ''), namespace: 'builtin' };
    });
    bundler.onLoad({ filter: /./, namespace: 'builtin' }, ({ path: name }) => ({
      contents: `module.exports = require('node:${name}');`,
    }));
  },
};

/** The same sources give the same bytes, wherever and whenever they are built. */
export async function bundleOf(
  file: string,
  target: Target,
  onWarning?: (message: string) => void,
  withWebhooks = false,
): Promise<Bundle> {
  const cargo: Cargo = { files: new Map(), warnings: new Set(), credentials: new Set() };
  const parts: Metafile[] = [];
  const { outputFiles, metafile } = await build({
    ...bundleOptions,
    stdin: { contents: entryOf(file, target, withWebhooks), resolveDir: path.dirname(file) },
    plugins: [
      ...bundleOptions.plugins,
      requiredBuiltins,
      kubeConfigOnDemand(file),
      shipFiles(file, cargo),
      deferRareCode((part) => parts.push(part)),
    ],
    banner: {
      js: `/*! The licences of the code in this file are in ${LICENCES}. */\n${bundleOptions.banner.js}${ENSURE_HOME}`,
    },
    absWorkingDir: process.cwd(),
    outfile: MAIN,
    write: false,
    metafile: true,
    sourcemap: 'external',
    sourcesContent: false,
    minify: true,
    // Stack traces stay readable, and code that reads a class's name works as it did unbundled.
    keepNames: true,
    // Node prints the line on which a program died.
    lineLimit: 500,
    legalComments: 'eof',
  }).catch(async (error: unknown) => {
    throw isBuildFailure(error) ? new UsageError(await describeFailure(file, error)) : error;
  });
  for (const warning of [...cargo.warnings].sort()) onWarning?.(warning);
  if (cargo.credentials.size > 0) {
    throw new UsageError(
      `${[...cargo.credentials].sort().join(', ')} would be shipped, and may hold a credential that whoever pulls the ` +
        'image could read. Move it out of what the code names, and give it to the pod with settings.secrets or settings.volumes.',
    );
  }
  const [code = '', map = ''] = [MAIN, '.map'].map((end) => outputFiles.find((one) => one.path.endsWith(end))?.text);
  const files = [...cargo.files].sort(([a], [b]) => (a < b ? -1 : 1));
  const id = digest([code, files.map(([name, data]) => [name, hash('sha256', data)])]);
  return {
    [MAIN]: code.replace(BUILD_MARK, JSON.stringify(id)),
    ...Object.fromEntries(files),
    // It is not in the digest, so that a new comment is no new release.
    [SOURCE_LINES]: JSON.stringify(sourceLinesOf(map, Object.keys(metafile.inputs), file)),
    [LICENCES]: await licencesOf(packagesIn([metafile, ...parts])),
    ...(target === 'deno' && { 'deno.json': DENO_CONFIG }),
  };
}

/** Every image has it beside the function. Its packages are among the function's, and so are their licences. */
export async function watcherBundle(): Promise<string> {
  const entry = ownModule('runtime/watching');
  const { outputFiles } = await build({
    ...bundleOptions,
    stdin: {
      contents: `import { main } from ${JSON.stringify(entry)}; await main();`,
      resolveDir: path.dirname(entry),
    },
    plugins: [...bundleOptions.plugins, requiredBuiltins, deferRareCode(() => {})],
    banner: { js: `${bundleOptions.banner.js}${ENSURE_HOME}` },
    write: false,
    minify: true,
    keepNames: true,
    lineLimit: 500,
  });
  return outputFiles[0]?.text ?? '';
}

/** One image serves both pods of an operator that has webhooks. Any other holds none of their code. */
const WEBHOOKS_ENTRY = `
  if (process.env.STILLPOINT_WEBHOOKS) {
    const { serveWebhooks } = await import(${JSON.stringify(ownModule('runtime/serve-webhooks'))});
    await reporting(serveWebhooks(definition, process.env));
  } else`;

const entryOf = (file: string, target: Target, withWebhooks: boolean): string => `
  import definition from ${JSON.stringify(file)};
  import { functionsOf } from ${JSON.stringify(ownModule('definition/operator'))};
  import { main, reporting } from ${JSON.stringify(ownModule('runtime/bundle-entry'))};
  import { runsAsBundle } from ${JSON.stringify(ownModule('telemetry/source-lines'))};
  runsAsBundle(import.meta.url);
  ${withWebhooks ? WEBHOOKS_ENTRY : ''}
  await main(functionsOf([definition]), { name: definition.name, isPublic: ${target === 'deno'}, build: ${BUILD_MARK} });`;

function packagesIn(metafiles: Metafile[]): string[] {
  const files = metafiles
    .flatMap(({ outputs }) => Object.values(outputs))
    .flatMap(({ inputs }) => Object.entries(inputs))
    // Deferred code is no file, and its own metafile names those that it is made of.
    .filter(([input, { bytesInOutput }]) => bytesInOutput > 0 && !input.startsWith('deferred:'))
    .map(([input]) => path.resolve(input));
  const stillpoint = path.dirname(path.dirname(ownModule('index')));
  return [stillpoint, ...files.flatMap((file) => packageFolderOf(file) ?? [])];
}
