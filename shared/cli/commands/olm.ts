import { readFile } from 'node:fs/promises';
import { type Command, InvalidArgumentError } from 'commander';
import type { Listing } from '../../deploy/olm/listing.ts';
import type { OlmOptions } from '../../deploy/olm/olm-bundle.ts';
import { versionIn } from '../../deploy/semantic-version.ts';
import { messageOf, UsageError } from '../../kube/errors.ts';
import { replaceGenerated } from '../generated-files.ts';
import { loadFunctions, matching, registryOption, tagOption, warn, withWebhookOptions } from '../install-options.ts';
import { examples, logToStandardError } from '../options.ts';

type OlmFlags = Omit<OlmOptions, 'name' | 'listing'> & { out: string; package?: string; listing?: string };

function version(value: string): string {
  const parsed = versionIn(value);
  if (!parsed) throw new InvalidArgumentError('Give a version, such as 1.1.0.');
  return parsed;
}

const word = matching(/^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$/, 'lower-case letters, digits, and inner dots and hyphens');

export function addOlm(program: Command): void {
  withWebhookOptions(
    program
      .command('olm')
      .description('write a bundle by which the Operator Lifecycle Manager installs these functions or operators')
      .argument('<file...>', 'function files')
      .requiredOption('--out <folder>', 'where the bundle goes')
      .addOption(registryOption('where the images are kept, such as ghcr.io/acme').makeOptionMandatory())
      .addOption(tagOption())
      .option('--package <name>', "by default the operator's name, or with several files the folder's", word)
      .option('--channel <name>', 'the channel of this version', word, 'stable')
      .option('--replaces <version>', 'the version before this one in the channel', version)
      .option('--listing <file>', 'YAML with what a catalog shows, such as description, icon and examples'),
  )
    .addHelpText(
      'after',
      examples(
        'stillpoint olm index.ts --out bundle --registry ghcr.io/acme --tag 1.2.0 --replaces 1.1.0',
        'docker build -f bundle/bundle.Dockerfile -t ghcr.io/acme/postgres-bundle:1.2.0 bundle',
      ),
    )
    .hook('preAction', logToStandardError)
    .action(async (files: string[], { out, ...flags }: OlmFlags) => {
      const { olmBundleOf, GENERATED } = await import('../../deploy/olm/olm-bundle.ts');
      const { nameAfter } = await import('../scaffold.ts');
      const operators = (await loadFunctions(files)).map(({ operator }) => operator);
      const name = flags.package ?? ((operators.length === 1 && operators[0]?.name) || nameAfter(out));
      const listing = flags.listing === undefined ? undefined : await readListing(flags.listing);
      const bundle = olmBundleOf(operators, { ...flags, name, listing });
      bundle.warnings.forEach(warn);
      await replaceGenerated(out, bundle.files, GENERATED);
      console.error(`wrote the bundle ${name} to ${out}`);
    });
}

async function readListing(file: string): Promise<Listing> {
  const { parse } = await import('yaml');
  const { listingOf } = await import('../../deploy/olm/listing.ts');
  const given: unknown = await readFile(file, 'utf8')
    .then((text) => parse(text))
    .catch((error: unknown) => {
      throw new UsageError(`Could not read ${file}: ${messageOf(error)}`);
    });
  return listingOf(given, file);
}
