// npm run soak
import { randomInt } from 'node:crypto';
import { mkdtemp, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { Command, Option } from 'commander';
import { count } from '../support/options.ts';
import { startControlPlane } from './control-plane.ts';
import { soak } from './soak.ts';

const { seed, moves, tenants, restarts, rollouts, runs, target } = new Command('npm run soak --')
  .option('--seed <n>', 'the seed of the first run', count, randomInt(1, 1e6))
  .option('--moves <n>', 'the length of each storm, in changes that the user makes', count, 1500)
  .option('--tenants <n>', 'how many parents there are', count, 12)
  .option('--restarts <n>', 'of the API server; at every second one, etcd is restored', count, 4)
  .option('--rollouts', 'a storm of releases that restart pods, in place of the moves and restarts')
  .option('--runs <n>', 'how many runs, each with the next seed', count, 1)
  .addOption(new Option('--target <host>', 'the host').choices(['knative', 'kubernetes']).default('knative'))
  .parse()
  .opts();

const plane = await startControlPlane();
try {
  for (let run = seed; run < seed + runs; run++) {
    console.log(`Seed ${run}: ${rollouts ? 'rollouts' : `${moves} moves`}, ${tenants} parents`);
    const options = { seed: run, target, moves, tenants, restarts, rollouts };
    const { problems, counts, history, log } = await soak(plane, options);
    console.log(
      Object.entries(counts)
        .sort()
        .map(([name, times]) => `${name}: ${times}`)
        .join(', '),
    );
    console.log(`${history.entries.length} versions checked, ${problems.length} problems.`);
    if (problems.length === 0) continue;
    const folder = await mkdtemp(path.join(tmpdir(), `soak-${run}-`));
    const versions = history.entries.map(({ at, type, object }) => JSON.stringify({ at, type, object }));
    await writeFile(path.join(folder, 'history.jsonl'), versions.join('\n'));
    await writeFile(path.join(folder, 'log.jsonl'), log.join('\n'));
    console.log([...problems, `The history and the instances' logs are in ${folder}.`].join('\n'));
    process.exitCode = 1;
  }
} finally {
  await plane.stop();
}
