// `node --import` this to run a script from TypeScript source, which Node 20 cannot do by itself.
import { readFile } from 'node:fs/promises';
import { register } from 'node:module';
import { isMainThread } from 'node:worker_threads';
import { transform } from 'esbuild';

if (isMainThread) register(import.meta.url);

const OURS = { stillpoint: '../../shared/index.ts', 'stillpoint/schemas': '../../shared/schemas/index.ts' };

export const resolve = (specifier, context, next) =>
  next(Object.hasOwn(OURS, specifier) ? new URL(OURS[specifier], import.meta.url).href : specifier, context);

export async function load(url, context, next) {
  if (!url.endsWith('.ts')) return next(url, context);
  const { code } = await transform(await readFile(new URL(url), 'utf8'), { loader: 'ts', target: 'node20' });
  return { format: 'module', source: code, shortCircuit: true };
}
