// The measures and their targets. A ratio is taken within one round.
import { timeExploration } from './explore.ts';
import { crowdedSweep, editedChild, unreadSecret } from './growth.ts';
import { websiteBytes } from './programs.ts';
import { type Figures, type Line, median, number, percentile, type Who } from './report.ts';
import type { Round } from './round.ts';
import { timeStarts } from './start-up.ts';
import type { Trial } from './trial.ts';

const RIVAL = 'controller-runtime';
const HOSTS: Who[] = ['knative', 'kubernetes'];
const onBoth = (target: number) => ({ knative: target, kubernetes: target });

const figuresOf = <Result>(results: Map<Who, Result>, figure: (result: Result, who: Who) => number): Figures =>
  Object.fromEntries([...results].map(([who, result]) => [who, figure(result, who)]));

const line = (measure: string, digits: number, figures: Figures, targets?: Figures): Line => ({
  measure,
  digits,
  figures,
  targets,
});

function ratio(against: string, figures: Figures, bases: Figures, targets?: Figures) {
  const ratios = Object.entries(figures).flatMap(([who, figure]) => (who in bases ? [[who, figure / bases[who]]] : []));
  return line(`The same, × ${against}`, 2, Object.fromEntries(ratios), targets);
}

function compared(measure: string, digits: number, figures: Figures, targets?: Figures) {
  const rival = figures[RIVAL];
  return [line(measure, digits, figures), ratio(RIVAL, figures, rival ? onBoth(rival) : {}, targets)];
}

const settling = (trials: Map<Who, Trial>) => figuresOf(trials, ({ settle }) => settle.seconds);
const editing = (trials: Map<Who, Trial>) => figuresOf(trials, ({ edits }) => median(edits));
const peaks = (trials: Map<Who, Trial>) => figuresOf(trials, ({ megabytes }) => megabytes);
const checking = (trials: Map<Who, Trial>) => figuresOf(trials, ({ recheck }) => recheck.seconds);

const SETTLE_ONLY = { edits: 0, rollsOut: false, rechecks: false };

type Rows = Record<string, (round: Round) => Promise<Line[]>>;

export const USUAL_ROWS: Rows = {
  async settle({ trials, parents }) {
    const targets = { knative: 0.85, kubernetes: 0.65 };
    return compared(`Settle ${number(parents)} new parents, s`, 1, settling(await trials()), targets);
  },

  async requests({ trials, parents }) {
    const all = await trials();
    const each = (count: string) => figuresOf(all, ({ settle }) => settle[count] / parents);
    return [
      line('Requests for a new parent', 1, each('all'), onBoth(5)),
      line('Of those, writes other than Events', 1, each('writes'), onBoth(4)),
    ];
  },

  async instances({ trials, parents }) {
    const three = await trials({ ...SETTLE_ONLY, instances: 3 }, ['knative']);
    const requests = figuresOf(three, ({ settle }) => settle.all / parents);
    return [
      line('Three instances: settle, s', 1, settling(three)),
      line('Three instances: requests for a new parent', 1, requests, { knative: 9 }),
    ];
  },

  async edit({ trials }) {
    const all = await trials();
    const slowest = figuresOf(all, ({ edits }) => percentile(edits, 0.99));
    return [
      ...compared('One edit, median, ms', 1, editing(all), { knative: 2.5, kubernetes: 1.25 }),
      line('One edit, p99, ms', 1, slowest),
    ];
  },

  async rollout({ trials, parents }) {
    const all = await trials();
    return [
      ...compared(
        'Every Deployment comes up, s',
        1,
        figuresOf(all, ({ rollout }) => rollout.seconds),
      ),
      line(
        'Its requests for each parent',
        1,
        figuresOf(all, ({ rollout }) => rollout.all / parents),
      ),
    ];
  },

  async cold({ trials }) {
    const all = await trials();
    const [requests, writes] = [
      figuresOf(all, ({ recheck }) => recheck.all),
      figuresOf(all, ({ recheck }) => recheck.writes + recheck.events),
    ];
    return [
      ...compared('Cold check, s', 2, checking(all), onBoth(0.35)),
      line('Its requests', 0, requests, onBoth(50)),
      line('Its writes', 0, writes, onBoth(0)),
    ];
  },

  async secret({ trials, parents }) {
    const all = await trials({ ...SETTLE_ONLY, readsSecret: true });
    const requests = figuresOf(all, ({ settle }) => settle.all / parents);
    return [
      ...compared('Each reads a Secret: settle, s', 1, settling(all), { knative: 1.1, kubernetes: 0.8 }),
      line('Each reads a Secret: requests for a new parent', 1, requests),
    ];
  },

  async start({ each, arena, program }) {
    const times = await each(['knative'], (who) => timeStarts(arena, program('site', who)));
    const [ours, bare] = ['bundle', 'bare'].map((which) => figuresOf(times, (all) => median(all[which])));
    return [line('Start to first answer, ms', 0, ours), ratio('bare Node', ours, bare, { knative: 3 })];
  },

  memory: async ({ trials }) => [line('Peak memory, MB', 0, peaks(await trials()))],

  async explore() {
    const { cases, seconds, cpu } = await timeExploration();
    return [
      line(`Explore ${cases} cases, s`, 1, onBoth(seconds), onBoth(60)),
      line('Cases for a CPU-second of all processes', 1, onBoth(cases / cpu)),
    ];
  },
};

export const ROWS: Rows = {
  ...USUAL_ROWS,

  async replicas({ trials, parents }) {
    const among = (variant: object) => trials({ ...SETTLE_ONLY, ...variant }, ['kubernetes']);
    const requests = (all: Map<Who, Trial>) => figuresOf(all, ({ settle }) => settle.all);
    const [one, three] = [requests(await among({})), requests(await among({ instances: 3 }))];
    const calling = { hasEffect: true, parents: Math.ceil(0.3 * parents) };
    const [alone, together] = [settling(await among(calling)), settling(await among({ ...calling, instances: 3 }))];
    return [
      line('Three replicas: requests', 0, three),
      ratio('one replica', three, one, { kubernetes: 1.2 }),
      line(`Three replicas: settle ${calling.parents} parents with an effect of 200 ms, s`, 1, together),
      ratio('one replica', together, alone, { kubernetes: 0.42 }),
    ];
  },

  async floor({ trials, floor }) {
    const [{ settle }, all] = [await floor(), await trials()];
    const bases = figuresOf(all, () => settle.seconds);
    return [{ ...ratio('', settling(all), bases), measure: 'Settle, × the writes alone' }];
  },

  async bundle() {
    return [line('Bundle of the website function, MB', 2, onBoth((await websiteBytes()) / 1e6), onBoth(1.2))];
  },

  async unread({ each, arena, program, parents }) {
    const among = (count: number) => each(['knative'], (who) => unreadSecret(arena, program('reader', who), count));
    const fewest = Math.ceil(parents / 10);
    const [few, many] = [await among(fewest), await among(parents)];
    const [base, cost] = [few, many].map((costs) => figuresOf(costs, ({ each }) => each));
    const first = figuresOf(many, ({ first }) => first);
    return [
      line(`Event of an unread Secret, ${number(parents)} parents, ms of CPU`, 2, cost),
      ratio(`${number(fewest)} parents`, cost, base, { knative: 2 }),
      line("A process's first such event, ms of CPU", 0, first),
    ];
  },

  async child({ each, arena, program, children }) {
    const requests = await each(['knative'], (who) => editedChild(arena, program('site', who), children));
    return [line(`Requests to repair one child of ${number(children)}`, 0, Object.fromEntries(requests), onBoth(20))];
  },

  async sweep({ each, arena, program, parents }) {
    const large = Math.ceil(0.3 * parents);
    const sizes = await each(HOSTS, (who) => crowdedSweep(arena, program('reader', who), parents, large));
    return [line(`A sweep beside ${number(large)} MB of Secrets, MB`, 0, Object.fromEntries(sizes), onBoth(200))];
  },

  async children({ trials, children }) {
    const withChildren = async (count: number) =>
      settling(await trials({ ...SETTLE_ONLY, parents: 1, pages: Math.max(count - 3, 0) }, HOSTS));
    const fewest = Math.ceil(children / 10);
    const [few, many] = [await withChildren(fewest), await withChildren(children)];
    return [
      line(`Settle a parent with ${number(children)} children, s`, 2, many),
      ratio(`${number(fewest)} children`, many, few, onBoth(12)),
    ];
  },

  async scale({ trials, parents }) {
    const many = await trials({ parents: 10 * parents, rollsOut: false, rechecks: true, editsInRecheck: true });
    const title = `${number(10 * parents)} parents`;
    const slowest = figuresOf(many, ({ coldEdits }) => percentile(coldEdits.slice(1), 0.99));
    return [
      ...compared(`${title}: settle, s`, 1, settling(many)),
      line(`${title}: one edit, median, ms`, 1, editing(many)),
      ...compared(`${title}: cold check, s`, 1, checking(many)),
      line(
        'The first edit after that start, ms',
        0,
        figuresOf(many, ({ coldEdits }) => coldEdits[0]),
      ),
      line('Later edits during that check, p99, ms', 0, slowest, onBoth(250)),
      ...compared(`${title}: peak memory, MB`, 0, peaks(many), onBoth(1)),
    ];
  },

  async huge({ trials, parents }) {
    const among = (count: number) => trials({ ...SETTLE_ONLY, rechecks: true, parents: count }, HOSTS);
    const [some, many] = [await among(parents), await among(50 * parents)];
    const title = `${number(50 * parents)} parents`;
    return [
      line(`${title}: settle, s`, 0, settling(many)),
      ratio(`${number(parents)} parents`, settling(many), settling(some), onBoth(50)),
      line(`${title}: cold check, s`, 0, checking(many)),
      line(`${title}: peak memory, MB`, 0, peaks(many), onBoth(200)),
    ];
  },
};

/** The rows for which a trial goes on, after settling, to edits and to a cold check. */
export const NEED_EDITS = ['edit', 'memory', 'scale'];
export const NEED_RECHECK = ['cold', 'memory'];
