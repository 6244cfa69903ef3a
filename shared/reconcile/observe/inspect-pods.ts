// Reads the pods of one workload that is not ready, and the Events that say what their status does not.
import { setTimeout as sleep } from 'node:timers/promises';
import {
  claimsOf,
  createdAt,
  isBeingSetUp,
  lastSeenAt,
  type Trouble,
  troubleInEvents,
  troubleInStatus,
  troubleToCreate,
  unreadySince,
} from '../../apply/pod-trouble.ts';
import { hasSeenItsSpec } from '../../apply/readiness.ts';
import { isPodOf, type UnreadyWorkload } from '../../apply/workload.ts';
import type { KubeClient, ListOptions } from '../../kube/client.ts';
import { hasCode } from '../../kube/errors.ts';
import { valueAt } from '../../kube/json.ts';
import { toSelector } from '../../kube/labels.ts';
import { conditionOf, describe, type LiveObject, type ObjectRef } from '../../kube/objects.ts';
import type { Reader } from './reader.ts';

export interface Finding {
  /** A sentence, which may quote a Secret's value. */
  trouble?: string;
  /** Set while the trouble may change, or one may come, with no change to the workload. */
  unsettledSince?: number;
}

interface Inspection {
  client: KubeClient;
  reader: Reader;
  now: number;
}

interface Subject {
  ref: ObjectRef;
  uid: string;
  workload: UnreadyWorkload;
}

// Of a larger workload, the pods that sort first.
const MAX_LISTED = 500;
const MAX_CLAIMS = 3;
// A controller's status reaches us a moment before the scheduler's verdict on its first pod, or its Event about a refusal.
const MOMENT_MS = 3000;
const PAUSES_MS = [250, 750];

export async function inspectPods(inspection: Inspection, subject: Subject): Promise<Finding> {
  const isRecent = inspection.now - subject.workload.changedAt < MOMENT_MS;
  let finding = await look(inspection, subject);
  for (const pause of isRecent ? PAUSES_MS : []) finding ??= await sleep(pause).then(() => look(inspection, subject));
  return finding ?? {};
}

/** Undefined if it is too early to tell. Where no scheduler runs, it stays so, and nothing is waited for. */
async function look(inspection: Inspection, subject: Subject): Promise<Finding | undefined> {
  const { ref, workload } = subject;
  const ofWorkload = (refusal: string): Finding => ({ trouble: `${describe(ref)} ${troubleToCreate(refusal).words}` });
  if (workload.refusal) return ofWorkload(workload.refusal);

  const pods = await podsOf(inspection, subject);
  const unready = pods
    .filter((pod) => counts(pod, ref))
    // The newest show the latest spec.
    .sort((a, b) => createdAt(b) - createdAt(a));
  const { pod, trouble } = await firstTrouble(inspection, unready);
  const isMoving = unready.length > 0 && !trouble?.isLast && (!!trouble || pods.some(hasSeenItsSpec));
  const unsettledSince = isMoving ? Math.max(...unready.map(unreadySince)) : undefined;
  if (pod && trouble) return { trouble: `Pod ${pod.metadata.name} ${trouble.words}`, unsettledSince };

  const refusal = workload.lacksPods && (await lastRefusal(inspection, subject, pods));
  if (refusal) return ofWorkload(refusal);
  const isEarly = unready.length > 0 ? !isMoving : workload.lacksPods;
  return isEarly ? undefined : { unsettledSince };
}

/** A failed pod is replaced, and then says nothing of its workload, unless that is a Job. */
function counts(pod: LiveObject, { kind }: ObjectRef): boolean {
  const phase = valueAt(pod, ['status', 'phase']);
  if (pod.metadata.deletionTimestamp || phase === 'Succeeded') return false;
  return phase === 'Failed' ? kind === 'Job' || kind === 'Pod' : conditionOf(pod, 'Ready')?.status !== 'True';
}

async function podsOf({ client, reader }: Inspection, { ref, workload }: Subject): Promise<LiveObject[]> {
  if (!workload.selector) return [await reader.get(ref)].filter((pod) => !!pod);
  const options = { namespace: ref.namespace, selector: toSelector(workload.selector) };
  return (await listSome(client, 'Pod', options)).filter((pod) => isPodOf(pod, ref));
}

/** Pods of one workload are alike, so the Events of one are enough. */
async function firstTrouble(
  inspection: Inspection,
  pods: LiveObject[],
): Promise<{ pod?: LiveObject; trouble?: Trouble }> {
  for (const pod of pods) {
    const trouble = troubleInStatus(pod, inspection.now);
    if (trouble) return { pod, trouble };
  }
  const placed = pods.findLast(isBeingSetUp);
  if (placed) {
    const { namespace, uid } = placed.metadata;
    return { pod: placed, trouble: troubleInEvents(await eventsOf(inspection, namespace, { uid })) };
  }
  // The scheduler says nothing while it waits for a volume to be made.
  const pod = pods.findLast((one) => !valueAt(one, ['spec', 'nodeName']));
  for (const name of pod ? claimsOf(pod).slice(0, MAX_CLAIMS) : []) {
    const events = await eventsOf(inspection, pod?.metadata.namespace, { kind: 'PersistentVolumeClaim', name });
    const has = (reason: string): boolean => events.some((event) => event.reason === reason);
    if (has('ProvisioningSucceeded')) continue;
    const reason = ['ProvisioningFailed', 'ExternalProvisioning', 'Provisioning'].find(has);
    const why = reason === 'ProvisioningFailed' ? ` (${reason})` : '';
    if (reason) return { pod, trouble: { words: `waits for claim ${name}, which is not bound${why}` } };
  }
  return {};
}

/** A refusal from before the newest pod has been overcome. */
async function lastRefusal(
  inspection: Inspection,
  { ref, uid }: Subject,
  pods: LiveObject[],
): Promise<string | undefined> {
  const since = Math.max(0, ...pods.map(createdAt));
  const [latest] = (await eventsOf(inspection, ref.namespace, { uid }))
    .filter((event) => event.reason === 'FailedCreate' && lastSeenAt(event) >= since)
    .sort((a, b) => lastSeenAt(b) - lastSeenAt(a));
  return latest && String(latest.message).replace(/^\(combined from similar events\): /, '');
}

/** A function that may list pods but not Events still has what the pods say. */
function eventsOf(
  { client }: Inspection,
  namespace: string | undefined,
  about: Record<string, string>,
): Promise<LiveObject[]> {
  const fields = Object.entries(about).map(([field, value]) => `involvedObject.${field}=${value}`);
  return listSome(client, 'Event', { namespace, fields: fields.join(',') }).catch((error: unknown) => {
    if (hasCode(error, 403)) return [];
    throw error;
  });
}

async function listSome(client: KubeClient, kind: string, options: ListOptions): Promise<LiveObject[]> {
  const found: LiveObject[] = [];
  for await (const page of client.pages({ apiVersion: 'v1', kind }, options))
    if (found.push(...page) >= MAX_LISTED) break;
  return found;
}
