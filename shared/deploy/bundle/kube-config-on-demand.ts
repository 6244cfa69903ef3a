// The library behind `kubeConfig()` is as large as the rest of a bundle, so it goes only into one whose code names that.
import { build, type Plugin } from 'esbuild';
import { bundleOptions, ownModule } from '../../files/bundling.ts';

const MODULE = ownModule('kube/kube-config-object');

const LEFT_OUT = `export function kubeConfigOf() {
  throw new Error('kubeConfig was left out of this bundle, since the code does not name it. Write its name out.');
}`;

export const kubeConfigOnDemand = (entry: string): Plugin => ({
  name: 'kube-config-on-demand',
  setup(bundler) {
    bundler.onLoad({ filter: /kube-config-object/, namespace: 'file' }, async ({ path }) =>
      path === MODULE && !(await namesKubeConfig(entry)) ? { contents: LEFT_OUT } : undefined,
    );
  },
});

/** In the author's code and packages, without comments and types. The bundler itself reports what does not compile. */
async function namesKubeConfig(entry: string): Promise<boolean> {
  const withoutOurs: Plugin = {
    name: 'without-ours',
    setup: (bundler) => bundler.onResolve({ filter: /^(stillpoint|zod)($|\/)/ }, () => ({ external: true })),
  };
  const compiled = await build({
    ...bundleOptions,
    entryPoints: [entry],
    plugins: [withoutOurs, ...bundleOptions.plugins],
    write: false,
    minifyWhitespace: true,
    legalComments: 'none',
  }).catch(() => undefined);
  return /\bkubeConfig\b/.test(compiled?.outputFiles[0]?.text ?? '');
}
