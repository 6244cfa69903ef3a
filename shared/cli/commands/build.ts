import { existsSync, readdirSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import path from 'node:path';
import type { Command } from 'commander';
import type { Bundle } from '../../deploy/bundle/bundle.ts';
import type { Target } from '../../deploy/operator-pod.ts';
import { UsageError } from '../../kube/errors.ts';
import { baseOption, findCrane } from '../image-options.ts';
import { anyTargetOption, registryOption, tagOption, warn } from '../install-options.ts';
import { examples, logToStandardError } from '../options.ts';

interface BuildFlags {
  out?: string;
  registry?: string;
  tag: string;
  base: string;
  target: Target;
}

export function addBuild(program: Command): void {
  program
    .command('build')
    .description('bundle a function into one file that runs on Node or Deno, or push it as an image')
    .argument('<file>', 'a function file')
    .option('--out <folder>', 'write main.mjs here')
    .addOption(anyTargetOption())
    .addOption(registryOption('push the image REGISTRY/NAME:TAG, and print it with its digest'))
    .addOption(tagOption())
    .addOption(baseOption())
    .addHelpText(
      'after',
      examples(
        'stillpoint build index.ts --out dist',
        'stillpoint build index.ts --registry ghcr.io/acme --tag 1.2.0',
        'stillpoint build index.ts --target deno --out dist',
      ),
    )
    .hook('preAction', logToStandardError)
    .action(build);
}

async function build(file: string, { out, registry, tag, base, target }: BuildFlags): Promise<void> {
  if (!out && !registry) throw new UsageError('Give --out for a bundle, --registry for an image, or both.');
  if (registry && target === 'deno') throw new UsageError('Deno Deploy takes a folder, not an image. Give only --out.');
  const { loadFunction } = await import('../../files/load-function.ts');
  const { bundleOf } = await import('../../deploy/bundle/bundle.ts');
  const { servesWebhooks } = await import('../../definition/operator.ts');
  const loaded = await loadFunction(file);
  if (target === 'deno' && loaded.operator.webhooks.length > 0)
    throw (await import('../../deploy/manifests.ts')).webhooksOnDeno(loaded.operator);
  const bundle = await bundleOf(loaded.file, target, warn, target !== 'deno' && servesWebhooks(loaded.operator));
  if (out) await write(bundle, out, loaded.sources);
  if (!registry) return;
  const { imageOf, tagImage } = await import('../../deploy/image.ts');
  const options = { crane: await findCrane(), base, repository: `${registry}/${loaded.operator.name}` };
  const reference = await (await imageOf(bundle, options)).push();
  await tagImage(reference, tag, options);
  process.stdout.write(`${reference}\n`);
}

async function write(bundle: Bundle, folder: string, sources: string[]): Promise<void> {
  const source = Object.keys(bundle).find((name) => sources.includes(path.resolve(folder, name)));
  if (source) throw new UsageError(`${path.join(folder, source)} is part of the function. Give another --out.`);
  for (const [name, text] of Object.entries(bundle)) {
    const file = path.join(folder, name);
    // `deno deploy` keeps the app's name there, and users their own settings.
    if (name === 'deno.json' && existsSync(file)) {
      console.error(`kept ${file}`);
      continue;
    }
    await mkdir(path.dirname(file), { recursive: true });
    await writeFile(file, text);
    console.error(`wrote ${file} (${Math.ceil(Buffer.byteLength(text) / 1000)} kB)`);
  }
  warnOfStrays(bundle, folder);
}

/** They are not deleted, since they may be the user's own. */
function warnOfStrays(bundle: Bundle, folder: string): void {
  const shippedTo = new Set(
    Object.keys(bundle)
      .map((name) => path.posix.dirname(name))
      .filter((name) => name !== '.'),
  );
  for (const parent of shippedTo) {
    for (const entry of readdirSync(path.join(folder, parent), { withFileTypes: true })) {
      const name = `${parent}/${entry.name}`;
      if (entry.isFile() && !(name in bundle))
        warn(`${path.join(folder, name)} is not of this build, and the code may find it.`);
    }
  }
}
