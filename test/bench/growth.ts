// What one event or one sweep costs, as the cluster around it grows.
import { conditionOf } from '../../shared/kube/objects.ts';
import { inParallel } from '../../shared/kube/parallel.ts';
import { type Arena, PATHS, SECRETS, WIDTH } from './arena.ts';
import { launch, type Program } from './contenders.ts';
import { Relay } from './relay.ts';
import { cpuSeconds, lastWrite, peakMegabytes } from './usage.ts';

const EVENTS = 1000;

/** Settles parents, and measures in a new process, which has not paid for that. */
async function amongSettled<Figure>(
  arena: Arena,
  program: Program,
  { parents, pages, large = 0 }: { parents: number; pages?: number; large?: number },
  measure: (relay: Relay, pid: number) => Promise<Figure>,
) {
  const inProcess = async <Value>(work: (relay: Relay, pid: number) => Promise<Value>) => {
    const { url, pid, stop } = await launch(arena, program);
    return work(new Relay(url), pid).finally(stop);
  };
  await arena.createSecrets(parents, 'key', btoa('password'));
  const created = await arena.createParents(parents, pages);
  await inProcess((relay) => inParallel(created, (json) => relay.announce('ADDED', json), WIDTH));
  const { items } = JSON.parse(await arena.call('GET', PATHS.Site));
  if (items.some((site) => conditionOf(site, 'Synced')?.status !== 'True')) throw new Error('A parent is not Synced.');
  await arena.createSecrets(large, 'large', 'A'.repeat(1e6));
  const figure = await inProcess(measure);
  await arena.clear();
  return figure;
}

/** Milliseconds of CPU: for the first event, which builds the index, and for each once the process is warm. */
export const unreadSecret = (arena: Arena, program: Program, parents: number) =>
  amongSettled(arena, program, { parents }, async (relay, pid) => {
    const ref = { apiVersion: 'v1', kind: 'Secret', namespace: 'default', name: 'site-unread' };
    await arena.call('POST', SECRETS, { metadata: { name: ref.name } });
    const cpuOfEach = async (events: number) => {
      const before = cpuSeconds(pid);
      for (let sent = 0; sent < events; sent++)
        await relay.post('dev.knative.apiserver.ref.update', JSON.stringify(ref));
      return ((cpuSeconds(pid) - before) * 1000) / events;
    };
    const first = await cpuOfEach(1);
    await cpuOfEach(EVENTS);
    return { first, each: await cpuOfEach(EVENTS) };
  });

/** The requests with which a new process repairs one child. */
export const editedChild = (arena: Arena, program: Program, children: number) =>
  amongSettled(arena, program, { parents: 1, pages: children - 3 }, async (relay) => {
    const path = `${PATHS.ConfigMap}/site-0`;
    const edited = await arena.call('PATCH', path, { data: { html: 'drift' } }, 'merge-patch+json');
    const before = await arena.requests();
    await relay.announce('MODIFIED', edited);
    const after = await arena.requests();
    if (JSON.parse(await arena.call('GET', path)).data.html === 'drift') throw new Error('The child was not repaired.');
    return after.all - before.all;
  });

/** Peak megabytes of a sweep, beside `large` Secrets of a megabyte that no parent reads. */
export const crowdedSweep = (arena: Arena, program: Program, parents: number, large: number) =>
  amongSettled(arena, program, { parents, large }, async (relay, pid) => {
    await relay.post('dev.knative.sources.ping');
    await lastWrite(pid);
    return peakMegabytes(pid);
  });
