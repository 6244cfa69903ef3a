// node --import ./test/support/typescript.js test/explore/prove.ts
// With each seed, every planted fault must be found and no twin may fail.
import { Command } from 'commander';
import { EmbeddedCluster } from '../../shared/local/cluster/embedded-cluster.ts';
import { explorerOf } from '../../shared/testing/explore/explore.ts';
import { count } from '../support/options.ts';
import { PLANTED } from './planted.ts';

const command = new Command('prove')
  .argument('[names...]', 'left out, all')
  .option('--from <seed>', 'the first seed', count, 1)
  .option('--seeds <n>', 'how many', count, 20)
  .option('--cases <n>', 'for each twin', count, 200)
  .option('--twins-only')
  .parse();
const { from, seeds, cases, twinsOnly } = command.opts();
const chosen = PLANTED.filter(({ name }) => command.args.length === 0 || command.args.includes(name));

for (let seed = from; seed < from + seeds; seed++) {
  // A cluster for each seed, since no namespace is ever deleted.
  const cluster = await EmbeddedCluster.start({ controllerManager: false });
  const explore = async ({ fn, sample, options }, more = {}) =>
    (await explorerOf(fn, sample, { ...options, seed, ...more }))(cluster).catch((error) => error);
  for (const { name, oracle, faulty, twin } of chosen) {
    const found = twinsOnly ? undefined : await explore(faulty());
    const clean = await explore(twin(), { cases });
    const isMissed = found && found.oracle !== oracle;
    if (isMissed || clean instanceof Error) process.exitCode = 1;
    const fault = found && (isMissed ? `MISSED (${found.message ?? 'no fault'})` : `found in case ${found.cases}`);
    const alarm = clean instanceof Error ? `FALSE ALARM: ${clean.message}` : `twin passed ${clean.cases} cases`;
    console.log(`seed ${seed}, ${name}: ${[fault, alarm].filter(Boolean).join('; ')}`);
  }
  await cluster.stop();
}
