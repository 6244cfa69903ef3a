// One contender's turn: settle new parents, take edits, then start cold and check them all.
import { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { conditionOf } from '../../shared/kube/objects.ts';
import { inParallel } from '../../shared/kube/parallel.ts';
import { type Arena, type Kind, PATHS, type Requests, WIDTH } from './arena.ts';
import type { Contender, Running } from './contenders.ts';
import { cpuSeconds, lastWrite, peakMegabytes } from './usage.ts';

export interface Load {
  parents: number;
  /** Further children of each parent. */
  pages?: number;
  readsSecret?: boolean;
  edits?: number;
  /** Whether each Deployment then comes up. */
  rollsOut?: boolean;
  /** Whether a new process then checks them all. */
  rechecks?: boolean;
  /** Whether yet another does, while parents are edited. */
  editsInRecheck?: boolean;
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
  rollout?: Phase;
  recheck?: Phase;
  /** In milliseconds. The first waits for the process to start. */
  coldEdits?: number[];
  megabytes: number;
}

const ALL_KINDS = Object.keys(PATHS) as Kind[];
// For the status write, the Event and the echoes of one edit to pass before the next.
const EDIT_PAUSE_MS = 25;
const WATCH_CLOSE_MS = 200;

/** What the Deployment controller writes while one pod comes up. */
const ROLLOUT = [
  { observedGeneration: 1, unavailableReplicas: 1 },
  { replicas: 1, updatedReplicas: 1 },
  { readyReplicas: 1, availableReplicas: 1, unavailableReplicas: null },
];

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
  const watches = await Promise.all((contender.needsEvents ? ALL_KINDS : ['Site' as const]).map(watch));

  const synced = whenAll(changes, size, (site) => isTrue(site, 'Synced') && (!size.readsSecret || site.status.hasKey));
  const settle = await measure(arena, [], async () => {
    running = await contender.start(arena);
    return { pids: running.pids, end: await running.settle({ parents, children, synced }) };
  });
  const found = await arena.countChildren();
  if (found !== children) throw new Error(`There are ${found} children, not ${children}.`);

  if (!contender.needsEvents) watches.push(await watch('ConfigMap'));
  const edits = await timeEdits(arena, changes, size);
  const rollout = size.rollsOut ? await timeRollout(arena, changes, size, running) : undefined;
  const warm = peakOf(running?.pids);
  for (const stop of watches) stop();
  await running?.stop?.();
  // The API server counts a watch when it ends.
  await sleep(WATCH_CLOSE_MS);

  const restart = async () => {
    running = await contender.start(arena);
    return { pids: running.pids, end: (await running.recheck?.()) ?? 0 };
  };
  const recheck = size.rechecks ? await measure(arena, [], restart) : undefined;
  if (recheck) await running?.stop?.();
  let coldEdits: number[] | undefined;
  if (recheck && size.editsInRecheck) {
    const stops = await Promise.all((contender.needsEvents ? ALL_KINDS : (['Site', 'ConfigMap'] as const)).map(watch));
    running = await contender.start(arena);
    [coldEdits] = await Promise.all([editFor(arena, changes, size, recheck.seconds), running.recheck?.()]);
    for (const stop of stops) stop();
    await running.stop?.();
  }
  await arena.clear();
  return { settle, edits, rollout, recheck, coldEdits, megabytes: Math.max(warm, recheck?.megabytes ?? 0) };
}

const cpuOf = (pids: number[]) => pids.reduce((sum, pid) => sum + cpuSeconds(pid), 0);
const peakOf = (pids: number[] = []) => Math.max(0, ...pids.map(peakMegabytes));

/** @param started The contender's processes, unless `work` starts them. */
async function measure(
  arena: Arena,
  started: number[],
  work: () => Promise<{ pids: number[]; end: number }>,
): Promise<Phase> {
  const serverCpu = () => cpuOf(arena.pids);
  const before = await arena.requests();
  const [own, benchmark, server, start] = [cpuOf(started), cpuSeconds(process.pid), serverCpu(), performance.now()];
  const { pids, end } = await work();
  const cpu = {
    contender: cpuOf(pids) - own,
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

const isTrue = (site, type: string) => conditionOf(site, type)?.status === 'True';

function whenAll(changes: EventEmitter, { parents }: Load, test: (site) => boolean) {
  const names = new Set<string>();
  return when(changes, 'Site', (json) => {
    const site = JSON.parse(json);
    if (test(site)) names.add(site.metadata.name);
    return names.size === parents;
  });
}

/** Each step goes to all Deployments before the next, since a real one's steps are too far apart to be merged. */
async function timeRollout(arena: Arena, changes: EventEmitter, size: Load, { pids }: Running) {
  const ready = whenAll(changes, size, (site) => isTrue(site, 'Ready'));
  const paths = Array.from({ length: size.parents }, (_, index) => `${PATHS.Deployment}/site-${index}/status`);
  const phase = await measure(arena, pids, async () => {
    for (const status of ROLLOUT)
      await inParallel(paths, (path) => arena.call('PATCH', path, { status }, 'merge-patch+json'), WIDTH);
    await ready;
    return { pids, end: Math.max(...(await Promise.all(pids.map(lastWrite)))) };
  });
  const ours = ROLLOUT.length * size.parents;
  return { ...phase, all: phase.all - ours, writes: phase.writes - ours };
}

/** From the parent's change on a watch to its child's. */
async function timeEdit(arena: Arena, changes: EventEmitter, parent: number, html: string) {
  const seen = (kind: Kind) => when(changes, kind, (json) => json.includes(`"${html}"`));
  const [parentAt, childAt] = await Promise.all([
    seen('Site'),
    seen('ConfigMap'),
    arena.call('PATCH', `${PATHS.Site}/site-${parent}`, { spec: { html } }, 'merge-patch+json'),
  ]);
  await sleep(EDIT_PAUSE_MS);
  return childAt - parentAt;
}

/** A first round of the same length warms the process. */
async function timeEdits(arena: Arena, changes: EventEmitter, { parents, edits = 0 }: Load) {
  const times: number[] = [];
  for (let edit = 0; edit < 2 * edits; edit++)
    times.push(await timeEdit(arena, changes, edit % parents, `edit ${edit}`));
  return times.slice(edits);
}

/** For as long as a cold check takes, of parents from all over the list. */
async function editFor(arena: Arena, changes: EventEmitter, { parents }: Load, seconds: number) {
  const times: number[] = [];
  for (const end = performance.now() + seconds * 1000; times.length < 2 || performance.now() < end; )
    times.push(await timeEdit(arena, changes, (times.length * 7919) % parents, `cold ${times.length}`));
  return times;
}
