// Code that few functions ever run is over half of a bundle, and parsing it would be paid on every cold start.
// It is kept as text, which is skipped over much faster, and compiled when it is first imported.
import path from 'node:path';
import { build, type Metafile, type Plugin } from 'esbuild';
import { bundleOptions, ownModule } from '../../files/bundling.ts';

const RARE_MODULES = ['telemetry/otel', 'kube/auth-provider', 'kube/proxy-agent', 'webhooks/certificates/issue'].map(
  ownModule,
);
const KUBECONFIG = ownModule('kube/kubeconfig');

/** `onBuilt` learns what went into each part. What an author imports is bundled as usual. */
export const deferRareCode = (onBuilt: (metafile: Metafile) => void): Plugin => ({
  name: 'defer-rare-code',
  setup(bundler) {
    bundler.onResolve({ filter: /./ }, ({ path: specifier, importer, resolveDir }) => {
      const file = path.resolve(resolveDir, specifier);
      if (RARE_MODULES.includes(file)) return { path: file, namespace: 'deferred' };
      return importer === KUBECONFIG && specifier === 'js-yaml'
        ? { path: specifier, namespace: 'deferred' }
        : undefined;
    });
    bundler.onLoad({ filter: /./, namespace: 'deferred' }, async ({ path: specifier }) => {
      const contents = `export * from ${JSON.stringify(specifier)};`;
      const { outputFiles, metafile } = await build({
        ...bundleOptions,
        stdin: { contents, resolveDir: path.dirname(KUBECONFIG) },
        format: 'cjs',
        banner: {},
        // Text that is compiled later belongs to no module, so on Deno its `import()` would find nothing.
        supported: { 'dynamic-import': false },
        // Only from ES modules can unused code be left out.
        mainFields: ['module', 'main'],
        conditions: ['module'],
        absWorkingDir: process.cwd(),
        write: false,
        metafile: true,
        minify: true,
      });
      onBuilt(metafile);
      const text = JSON.stringify(outputFiles[0]?.text);
      return { contents: `new Function('module', 'exports', 'require', ${text})(module, exports, require);` };
    });
  },
});
