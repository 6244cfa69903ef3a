// npm run bench
import os from 'node:os';
import { Argument, Command } from 'commander';
import { remembered } from '../../shared/reconcile/observe/reader.ts';
import { count } from '../support/options.ts';
import { Arena } from './arena.ts';
import { type Contender, controllerRuntime, floor, stillpoint } from './contenders.ts';
import { buildOperator, buildSite } from './programs.ts';
import { type Bench, type Line, number, ROWS, type Who } from './rows.ts';
import { timeStarts } from './start-up.ts';
import { type Phase, runTrial, type Trial } from './trial.ts';

const WARM_UP_PARENTS = 300;

const command = new Command('npm run bench --')
  .addArgument(new Argument('[rows...]', 'left out, all of them').choices(Object.keys(ROWS)))
  .option('--parents <n>', 'how many parents; `memory` and `parents` also take ten times as many', count, 1000)
  .option('--children <n>', 'for `children`, which also takes ten times as many', count, 100)
  .option('--edits <n>', 'how many edits are timed', count, 200)
  .option('--profile <folder>', 'write CPU and heap profiles of each Stillpoint process, which slows it')
  .parse();
const { parents, children, edits, profile } = command.opts();
const rows = command.args.length > 0 ? command.args : Object.keys(ROWS);
if (process.platform !== 'linux') command.error('The benchmark reads /proc, and so needs Linux.');
if (children < 3) command.error('Every parent has at least 3 children.');

function table(head: string[], body: string[][]) {
  const widths = head.map((title, column) => Math.max(title.length, ...body.map((row) => row[column].length)));
  const line = (cells: string[]) => `| ${cells.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`;
  return [head, widths.map((width) => '-'.repeat(width)), ...body].map(line).join('\n');
}

const arena = await Arena.start();
const { folder, binaries } = arena.embedded;
const bundle = await buildSite(folder, !!profile);
const flags = profile ? ['cpu', 'heap'].flatMap((kind) => [`--${kind}-prof`, `--${kind}-prof-dir=${profile}`]) : [];
const contenders: Record<Who, () => Promise<Contender>> = {
  floor: async () => floor,
  stillpoint: async () => stillpoint(bundle, flags),
  controllerRuntime: async () => controllerRuntime(await buildOperator(folder)),
};

const costs: string[][] = [];
function noteCost(what: string, phase?: Phase) {
  if (!phase) return;
  const { contender, benchmark, server } = phase.cpu;
  const times = [phase.seconds, contender, benchmark, server].map((value) => number(value, 2));
  costs.push([what, ...times, number(phase.all), phase.megabytes ? number(phase.megabytes) : '']);
}

const trials = new Map<string, Promise<Trial>>();
const bench: Bench = {
  parents,
  children,
  starts: () => timeStarts(arena, bundle),
  trial: (who, parents, pages) =>
    remembered(trials, `${who} ${parents} ${pages}`, async () => {
      const contender = await contenders[who]();
      // So that the first contender does not pay for the API server's cold caches.
      if (costs.length === 0) await runTrial(arena, floor, { parents: Math.min(parents, WARM_UP_PARENTS) });
      const title = `${contender.name}, ${number(parents)} × ${number(3 + (pages ?? 0))}`;
      console.error(`${title} ...`);
      const isTimed = pages === undefined && (rows.includes('edit') || rows.includes('parents'));
      const trial = await runTrial(arena, contender, { parents, pages, edits: isTimed ? edits : 0 });
      noteCost(`${title}: settle`, trial.settle);
      noteCost(`${title}: cold check`, trial.recheck);
      return trial;
    }),
};

const [load] = os.loadavg();
const lines: Line[] = [];
for (const row of rows) lines.push(...(await ROWS[row](bench)));
await arena.embedded.stop();

const verdict = ({ isMet }: Line) => (isMet === undefined ? '' : isMet ? 'met' : 'MISSED');
const results = lines.map((line) => [line.measure, line.figure, line.against ?? '', line.target ?? '', verdict(line)]);
console.log(`\n${table(['Measure', 'Stillpoint', 'Compared', 'Target', 'Result'], results)}\n`);
const COSTS = ['Parents × children', 'Seconds', 'Own CPU', 'Relay CPU', 'Server CPU', 'Requests', 'Peak MB'];
if (costs.length > 0) console.log(`${table(COSTS, costs)}\n`);
console.log(
  `${os.availableParallelism()} cores (${os.cpus()[0]?.model}), ${number(os.totalmem() / 2 ** 30)} GiB, ` +
    `Node ${process.versions.node}, Kubernetes ${binaries.version}. Load average at the start: ${number(load, 1)}.`,
);
