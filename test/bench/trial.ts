// One contender's turn: settle new parents, take edits, then start cold and check them all.
import { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { conditionOf } from '../../shared/kube/objects.ts';
import { type Arena, type Kind, PATHS, type Requests } from './arena.ts';
import type { Contender, Running } from './contenders.ts';
import { cpuSeconds, peakMegabytes } from './usage.ts';

export interface Load {
  parents: number;
  /** Further children of each parent. */
  pages?: number;
  readsSecret?: boolean;
  edits?: number;
  /** Whether a new process then checks them all. */
  rechecks?: boolean;
}

export interface Phase extends Requests {
  seconds: number;
  /** The benchmark's own share is the relay, or the floor itself. */
  cpu: { contender: number; benchmark: number; server: number };
  megabytes: number;
}

export interface Trial {
  settle: Phase;
  /** In milliseconds. */
  edits: number[];
  recheck?: Phase;
  megabytes: number;
}

// For the status write, the Event and the echoes of one edit to pass before the next.
const EDIT_PAUSE_MS = 25;
const WATCH_CLOSE_MS = 200;

export async function runTrial(arena: Arena, contender: Contender, size: Load): Promise<Trial> {
  if (size.readsSecret) await arena.createSecrets(size.parents, 'key', btoa('password'));
  const parents = await arena.createParents(size.parents, size.pages);
  const children = size.parents * (3 + (size.pages ?? 0));
  const changes = new EventEmitter();
  let running: Running | undefined;
  const watch = (kind: Kind) =>
    arena.watch(kind, (type, json) => {
      changes.emit(kind, json);
      running?.onChange?.(type, json);
    });
  const watches = await Promise.all(
    (contender.needsEvents ? (Object.keys(PATHS) as Kind[]) : ['Site' as const]).map(watch),
  );

  const synced = allSynced(changes, size);
  const settle = await measure(arena, async () => {
    running = await contender.start(arena);
    return { pids: running.pids, end: await running.settle({ parents, children, synced }) };
  });
  const found = await arena.countChildren();
  if (found !== children) throw new Error(`There are ${found} children, not ${children}.`);

  if (!contender.needsEvents) watches.push(await watch('ConfigMap'));
  const edits = await timeEdits(arena, changes, size);
  const warm = peakOf(running?.pids);
  for (const stop of watches) stop();
  await running?.stop?.();
  // The API server counts a watch when it ends.
  await sleep(WATCH_CLOSE_MS);

  const restart = async () => {
    running = await contender.start(arena);
    return { pids: running.pids, end: (await running.recheck?.()) ?? 0 };
  };
  const recheck = size.rechecks ? await measure(arena, restart) : undefined;
  if (recheck) await running?.stop?.();
  await arena.clear();
  return { settle, edits, recheck, megabytes: Math.max(warm, recheck?.megabytes ?? 0) };
}

const cpuOf = (pids: number[]) => pids.reduce((sum, pid) => sum + cpuSeconds(pid), 0);
const peakOf = (pids: number[] = []) => Math.max(0, ...pids.map(peakMegabytes));

/** From before the process starts. */
async function measure(arena: Arena, work: () => Promise<{ pids: number[]; end: number }>): Promise<Phase> {
  const serverCpu = () => cpuOf(arena.pids);
  const before = await arena.requests();
  const [benchmark, server, start] = [cpuSeconds(process.pid), serverCpu(), performance.now()];
  const { pids, end } = await work();
  const cpu = {
    contender: cpuOf(pids),
    benchmark: cpuSeconds(process.pid) - benchmark,
    server: serverCpu() - server,
  };
  const after = await arena.requests();
  return {
    seconds: (end - start) / 1000,
    all: after.all - before.all,
    writes: after.writes - before.writes,
    events: after.events - before.events,
    cpu,
    megabytes: peakOf(pids),
  };
}

/** Resolves with the time of the first change that passes the test. */
const when = (changes: EventEmitter, kind: Kind, test: (json: string) => boolean) =>
  new Promise<number>((resolve) => {
    changes.on(kind, function listener(json) {
      if (!test(json)) return;
      changes.off(kind, listener);
      resolve(performance.now());
    });
  });

function allSynced(changes: EventEmitter, { parents, readsSecret }: Load) {
  const names = new Set<string>();
  return when(changes, 'Site', (json) => {
    const site = JSON.parse(json);
    if (conditionOf(site, 'Synced')?.status === 'True' && (!readsSecret || site.status.hasKey))
      names.add(site.metadata.name);
    return names.size === parents;
  });
}

/** From the parent's change on a watch to its child's. A first round of the same length warms the process. */
async function timeEdits(arena: Arena, changes: EventEmitter, { parents, edits = 0 }: Load) {
  const times: number[] = [];
  for (let edit = 0; edit < 2 * edits; edit++) {
    const html = `edit ${edit}`;
    const seen = (kind: Kind) => when(changes, kind, (json) => json.includes(`"${html}"`));
    const [parentAt, childAt] = await Promise.all([
      seen('Site'),
      seen('ConfigMap'),
      arena.call('PATCH', `${PATHS.Site}/site-${edit % parents}`, { spec: { html } }, 'merge-patch+json'),
    ]);
    times.push(childAt - parentAt);
    await sleep(EDIT_PAUSE_MS);
  }
  return times.slice(edits);
}
