// npm run bench
import os from 'node:os';
import { Argument, Command, Option } from 'commander';
import { NODE_FLAGS } from '../../shared/deploy/command.ts';
import { remembered } from '../../shared/kube/remembered.ts';
import { count } from '../support/options.ts';
import { Arena } from './arena.ts';
import { floor } from './contenders.ts';
import { buildFunction, buildOperator } from './programs.ts';
import { COLUMNS, type Line, number, report, spread, table } from './report.ts';
import { startRound } from './round.ts';
import { NEED_EDITS, NEED_RECHECK, ROWS, USUAL_ROWS } from './rows.ts';
import { type Phase, runTrial, type Trial } from './trial.ts';

const WARM_UP_PARENTS = 300;
const everyone = Object.keys(COLUMNS);

const command = new Command('npm run bench --')
  .addArgument(new Argument('[rows...]', `left out: ${Object.keys(USUAL_ROWS).join(' ')}`).choices(Object.keys(ROWS)))
  .addOption(new Option('--contenders <names...>', 'who runs').choices(everyone).default(everyone))
  .option('--rounds <n>', 'how often each figure is taken', count, 3)
  .option('--parents <n>', 'how many parents; `scale` takes ten times as many, and `huge` fifty', count, 1000)
  .option('--children <n>', 'how many children, for `child` and `children`', count, 1000)
  .option('--edits <n>', 'how many edits are timed', count, 100)
  .option('--profile <folder>', 'write CPU and heap profiles of each Stillpoint process, which slows it')
  .parse();
const { contenders, rounds, parents, children, edits, profile } = command.opts();
const rows = command.args.length > 0 ? command.args : Object.keys(USUAL_ROWS);
if (process.platform !== 'linux') command.error('The benchmark reads /proc, and so needs Linux.');
if (children < 3) command.error('Every parent has at least 3 children.');

if (contenders.includes('controller-runtime')) await buildOperator();
const [loadAverage] = os.loadavg();
const arena = await Arena.start();
const { folder, binaries } = arena.embedded;
const profiling = profile ? ['cpu', 'heap'].flatMap((kind) => [`--${kind}-prof`, `--${kind}-prof-dir=${profile}`]) : [];
const bundles = {
  site: await buildFunction('site', folder, !!profile),
  reader: await buildFunction('reader', folder, !!profile),
  caller: await buildFunction('caller', folder, !!profile),
};

const costs = new Map<string, Phase[]>();
function onTrial(title: string, { settle, rollout, recheck }: Trial) {
  console.error(`${title}: settled in ${number(settle.seconds, 1)} s, with ${number(settle.all)} requests`);
  remembered(costs, `${title}: settle`, () => []).push(settle);
  if (rollout) remembered(costs, `${title}: rollout`, () => []).push(rollout);
  if (recheck) remembered(costs, `${title}: cold check`, () => []).push(recheck);
}

const isWanted = (names: string[]) => names.some((name) => rows.includes(name));
const setting = {
  arena,
  contenders,
  children,
  load: {
    parents,
    edits: isWanted(NEED_EDITS) ? edits : 0,
    rollsOut: isWanted(['rollout']),
    rechecks: isWanted(NEED_RECHECK),
  },
  program: (name, target) => ({ bundle: bundles[name], flags: [...NODE_FLAGS, ...profiling], target }),
  onTrial,
};

// So that the first contender does not pay for the API server's cold caches.
await runTrial(arena, floor, { parents: Math.min(parents, WARM_UP_PARENTS) });
const results: Line[][] = [];
for (let turn = 0; turn < rounds; turn++) {
  console.error(`Round ${turn + 1} of ${rounds}`);
  const [round, lines] = [startRound(setting, turn), [] as Line[]];
  for (const row of rows) lines.push(...(await ROWS[row](round)));
  results.push(lines);
}
await arena.embedded.stop();

const COSTS: Record<string, [digits: number, (phase: Phase) => number]> = {
  'Own CPU, s': [1, ({ cpu }) => cpu.contender],
  'Relay CPU, s': [1, ({ cpu }) => cpu.benchmark],
  'Server CPU, s': [1, ({ cpu }) => cpu.server],
  Requests: [0, ({ all }) => all],
  'Peak MB': [0, ({ megabytes }) => megabytes],
};
const costLines = [...costs].map(([title, phases]) => [
  title,
  ...Object.values(COSTS).map(([digits, figure]) => spread(phases.map(figure), digits)),
]);
console.log(`\n${report(results, contenders)}\n`);
if (costs.size > 0) console.log(`${table(['Parents × children', ...Object.keys(COSTS)], costLines)}\n`);
console.log(
  `Median (lowest–highest) of ${rounds}. ${os.availableParallelism()} cores (${os.cpus()[0]?.model}), ` +
    `${number(os.totalmem() / 2 ** 30)} GiB, Node ${process.versions.node}, Kubernetes ${binaries.version}. ` +
    `Load average at the start: ${number(loadAverage, 1)}.`,
);
