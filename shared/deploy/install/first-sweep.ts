// Sources send nothing for objects that exist when they start, so a deploy ends with a sweep. The Broker cannot be
// reached from outside the cluster: a PingSource is set to fire once, a few seconds ahead, and is then removed.
import { setTimeout as sleep } from 'node:timers/promises';
import { ALARM_OFF } from '../../definition/names.ts';
import { toSchedule } from '../../events/alarm.ts';
import type { KubeClient } from '../../kube/client.ts';
import { type KubeObject, refOf } from '../../kube/objects.ts';
import type { Installation } from '../installation.ts';
import { firstSweepSourceOf, pingSource } from '../sources.ts';
import { takeStep } from './steps.ts';
import { type WaitOptions, waitUntilReady } from './wait.ts';

const FIRST_LEAD_MS = 5000;
/** For the ping adapter to see a change, for its jitter, and for a timestamp's missing fraction. */
const MARGIN_MS = 2000;

/** It is applied switched off, with the other changes, so that a deploy that is cut short leaves a sweep owed. */
export const firstSweepSource = (installation: Installation, schedule = ALARM_OFF): KubeObject =>
  pingSource(firstSweepSourceOf(installation), { schedule }, installation);

export async function causeSweep(client: KubeClient, installation: Installation, options: WaitOptions): Promise<void> {
  const source = firstSweepSource(installation);
  const ref = refOf(source);
  // A PingSource never catches up, so if it was not ready in time it is set again, further ahead.
  for (let leadMs = FIRST_LEAD_MS; ; leadMs *= 2) {
    const start = performance.now();
    const due = (await clusterTime(client, source)) + leadMs;
    const live = await client.apply(firstSweepSource(installation, toSchedule(due)));
    await waitUntilReady(client, [ref], options);
    const remainingMs = start + leadMs - performance.now();
    if (remainingMs < MARGIN_MS) continue;
    await sleep(remainingMs + MARGIN_MS);
    // If another deploy has set it since, its ping serves both, and it removes the source.
    const isStillOurs = (await client.get(ref))?.metadata.generation === live.metadata.generation;
    if (isStillOurs) await takeStep(client, { action: 'delete', live }, installation);
    return;
  }
}

/** The user's clock may be far from the cluster's. A dry run is stamped with the cluster's. */
async function clusterTime(client: KubeClient, source: KubeObject): Promise<number> {
  const probe = { ...source, metadata: { ...source.metadata, name: `${source.metadata.name}-clock` } };
  return Date.parse((await client.create(probe, { dryRun: true })).metadata.creationTimestamp ?? '');
}
