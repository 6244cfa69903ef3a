// One round: each contender takes each load once, however many rows ask for it.
import { remembered } from '../../shared/kube/remembered.ts';
import type { Arena } from './arena.ts';
import { controllerRuntime, floor, knative, kubernetes, type Program } from './contenders.ts';
import { buildOperator } from './programs.ts';
import { number, type Who } from './report.ts';
import { type Load, runTrial, type Trial } from './trial.ts';

type Variant = Partial<Load> & { instances?: number; hasEffect?: boolean };

interface Setting {
  arena: Arena;
  contenders: Who[];
  load: Load;
  children: number;
  program(name: 'site' | 'reader' | 'caller', host: Who): Program;
  onTrial(title: string, trial: Trial): void;
}

export type Round = ReturnType<typeof startRound>;

/** @param turn Which contender goes first. */
export function startRound({ arena, contenders, load: usual, children, program, onTrial }: Setting, turn: number) {
  const order = contenders.map((_, index) => contenders[(index + turn) % contenders.length]);
  const done = new Map<string, Promise<Trial>>();

  async function each<Result>(among: Who[], work: (who: Who) => Promise<Result>) {
    const results = new Map<Who, Result>();
    for (const who of order.filter((who) => among.includes(who))) results.set(who, await work(who));
    return results;
  }

  async function contender(who: Who, { readsSecret, hasEffect, instances }: Variant) {
    if (who === 'controller-runtime') return controllerRuntime(await buildOperator(), readsSecret);
    const built = program(readsSecret ? 'reader' : hasEffect ? 'caller' : 'site', who);
    return who === 'knative' ? knative(built, instances) : kubernetes(built, instances);
  }

  function trial(who: Who, variant: Variant) {
    const load = { ...usual, ...variant };
    const size = `${number(load.parents)} × ${number(3 + (load.pages ?? 0))}`;
    const title = [
      who,
      size,
      load.readsSecret && 'a Secret each',
      load.hasEffect && 'an effect',
      load.instances && `${load.instances} instances`,
    ]
      .filter(Boolean)
      .join(', ');
    return remembered(done, title, async () => {
      const result = await runTrial(arena, await contender(who, load), load);
      onTrial(title, result);
      return result;
    });
  }

  return {
    arena,
    parents: usual.parents,
    children,
    program,
    each,
    trials: (variant: Variant = {}, among = contenders) => each(among, (who) => trial(who, variant)),
    floor: () => runTrial(arena, floor, { parents: usual.parents }),
  };
}
