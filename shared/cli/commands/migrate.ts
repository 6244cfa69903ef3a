import type { Command } from 'commander';
import { UsageError } from '../../kube/errors.ts';
import { loadFunctions } from '../install-options.ts';
import { type ClusterChoice, connect, examples, withClusterOptions } from '../options.ts';

export function addMigrate(program: Command): void {
  withClusterOptions(program.command('migrate'))
    .description('rewrite resources in the stored version, so that older versions can be dropped')
    .argument('<file...>', 'function files, as they are deployed')
    .option('--dry-run', 'try each write, and store nothing')
    .addHelpText('after', examples('stillpoint migrate index.ts'))
    .action(migrateAll);
}

async function migrateAll(files: string[], flags: ClusterChoice & { dryRun?: boolean }): Promise<void> {
  const { crdOf, definersIn } = await import('../../definition/crd.ts');
  const { migrate, storageVersionOf } = await import('../../deploy/migrate.ts');
  const { refOf } = await import('../../kube/objects.ts');
  const functions = (await loadFunctions(files)).flatMap(({ operator }) => definersIn(operator));
  const client = await connect(flags);
  try {
    for (const fn of functions) {
      const desired = crdOf(fn);
      const { name } = desired.metadata;
      const version = storageVersionOf(desired);
      const live = await client.get(refOf(desired));
      if (!live || storageVersionOf(live) !== version) {
        const found = live ? `stores ${name} as ${storageVersionOf(live)}, not as ${version}` : `has no CRD ${name}`;
        throw new UsageError(`The cluster ${found}. Deploy this file first.`);
      }
      const converted = fn.resource.own ? Object.keys(fn.resource.versions) : [];
      const { objects, trimmed, stillApplied } = await migrate(client, live, { dryRun: flags.dryRun, converted });
      const [are, left] = flags.dryRun ? ['would be', 'would leave'] : ['now', 'left'];
      const trimming = trimmed.length > 0 ? `, and ${trimmed.join(', ')} ${left} storedVersions` : '';
      console.log(`${name}: ${objects} ${are} stored as ${version}${trimming}.`);
      for (const old of stillApplied)
        console.log(
          `Some were last applied as ${old}. Run this again when you remove it from the file, or applies will fail.`,
        );
    }
  } finally {
    client.connection.close();
  }
}
