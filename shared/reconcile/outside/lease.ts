// Keeps the outside work for one parent to one instance at a time.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { FUNCTION_LABEL, fieldManagerOf, PARENT_LABEL } from '../../definition/names.ts';
import type { KubeClient } from '../../kube/client.ts';
import { hasCode } from '../../kube/errors.ts';
import { valueAt } from '../../kube/json.ts';
import { toSelector } from '../../kube/labels.ts';
import { describe, type KubeObject, type LiveObject, refOf } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import type { Controller } from '../context/controller.ts';
import { Conflict, Unavailable } from '../context/interruptions.ts';
import { nameOf, parentId } from '../parent/identity.ts';
import type { Lookups } from '../render/lookups.ts';
import type { Access } from '../writer/access.ts';

// The holder's signal is aborted at its timeout. This allows for its last request.
const MARGIN_S = 15;
const RENEWAL_MS = 5000;
// A call that has not ended by then never will, and must not keep its parent from going.
const MOST_RENEWALS = (15 * 60_000) / RENEWAL_MS;
const RELEASE_ATTEMPTS = 3;
const RELEASE_TIMEOUT_MS = 2000;

const LEASE = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease' };

export class LeaseHeld extends Unavailable {}

const holderOf = (lease: KubeObject | undefined): unknown => valueAt(lease, ['spec', 'holderIdentity']);

/** By the API server's clock, which is the one that all instances share. */
function isHeld(lease: LiveObject, client: KubeClient): boolean {
  const seconds = Number(valueAt(lease, ['spec', 'leaseDurationSeconds']));
  return Date.parse(String(valueAt(lease, ['spec', 'renewTime']))) + seconds * 1000 > client.serverTime();
}

export const leaseDurationMs = ({ fn }: Controller): number => fn.settings.timeoutMs + MARGIN_S * 1000;

/**
 * No precondition guards a call to the outside, so it is decided from what the API server says.
 * @param lookups Those of the hook that `work` calls.
 * @param confirm For a call that may follow from the store alone: a write that fails if the parent has changed.
 */
export async function underLease<Value>(
  { reader, parentWriter }: Access,
  lookups: Lookups,
  work: () => Promise<Value>,
  confirm?: () => Promise<void>,
): Promise<Value> {
  const { controller, latest: parent } = parentWriter;
  if (!confirm && [...reader.sightings.values()].some(({ source }) => source === 'store')) throw new Conflict();
  await parentWriter.authorize();
  const wanted = leaseFor(controller, parent);
  const lease = await acquire(controller, wanted, parent).catch(async (error: unknown) => {
    // A write whose answer was lost may have taken it all the same.
    if (!(error instanceof LeaseHeld || hasCode(error, 409))) await release(controller.client, wanted);
    throw error;
  });
  try {
    // The last holder may have done this very work since the parent was read.
    await (confirm ? confirm() : parentWriter.confirm());
    return await work();
  } finally {
    if (lease && lookups.call && lookups.options.signal.aborted) void keepWhileRunning(controller, lease, lookups.call);
    else if (lease) await release(controller.client, wanted, lease);
  }
}

/** A hook that timed out may still be running. When it ends, its last request may be, so the Lease is left to expire. */
async function keepWhileRunning({ fn, client }: Controller, lease: LiveObject, call: Promise<unknown>): Promise<void> {
  let isRunning = true;
  const end = (): void => {
    isRunning = false;
  };
  call.then(end, end);
  for (let renewals = 0, isOurs = true; isOurs && renewals < MOST_RENEWALS; renewals++) {
    await sleep(RENEWAL_MS, undefined, { ref: false });
    if (!isRunning) return;
    isOurs = await renew(client, lease, fieldManagerOf(fn.name)).catch(() => true);
  }
}

async function renew(client: KubeClient, lease: LiveObject, manager: string): Promise<boolean> {
  const current = await client.get(refOf(lease));
  if (!current || holderOf(current) !== holderOf(lease)) return false;
  await client.replace({ ...current, spec: specFor(client, holderOf(lease), MARGIN_S) }, { manager });
  return true;
}

/** Deletes the Leases of holders that died. Those of parents that have gone would otherwise stay for ever. */
export async function clearExpiredLeases({ fn, client, namespace }: Controller): Promise<void> {
  if (!fn.effect && !fn.finalize) return;
  const leases = await client.list(LEASE, { namespace, selector: toSelector({ [FUNCTION_LABEL]: fn.name }) });
  // A function may have Leases among its children too.
  const isLock = ({ metadata }: LiveObject): boolean => !metadata.labels?.[PARENT_LABEL];
  await inParallel(
    leases.filter((lease) => isLock(lease) && !isHeld(lease, client)),
    (lease) =>
      client.delete(lease).catch((error: unknown) => {
        if (!hasCode(error, 409)) throw error;
      }),
  );
}

function leaseFor(controller: Controller, parent: LiveObject): KubeObject {
  const { fn, client, namespace } = controller;
  // Not in the parent's namespace: while that is being deleted nothing can be created in it, and `finalize` must run.
  const metadata = {
    namespace,
    name: `${fn.name}-${parentId(nameOf(parent))}`,
    labels: { [FUNCTION_LABEL]: fn.name },
  };
  return {
    ...LEASE,
    metadata,
    spec: specFor(client, randomUUID(), Math.ceil(leaseDurationMs(controller) / 1000)),
  };
}

const specFor = (client: KubeClient, holderIdentity: unknown, leaseDurationSeconds: number): object => ({
  holderIdentity,
  leaseDurationSeconds,
  renewTime: new Date(Math.round(client.serverTime())).toISOString().replace('Z', '000Z'),
});

const isTerminating = (error: unknown): boolean =>
  hasCode(error, 403) && error.causes.some(({ reason }) => reason === 'NamespaceTerminating');

/** Undefined while the function's own namespace is being deleted. It takes no new Lease, and may wait for this work. */
async function acquire(
  { fn, client }: Controller,
  wanted: KubeObject,
  parent: LiveObject,
): Promise<LiveObject | undefined> {
  const options = { manager: fieldManagerOf(fn.name) };
  try {
    return await client.create(wanted, options);
  } catch (error) {
    if (!hasCode(error, 409) && !isTerminating(error)) throw error;
    const held = await client.get(refOf(wanted));
    if (!held) return isTerminating(error) ? undefined : client.create(wanted, options);
    if (isHeld(held, client)) throw new LeaseHeld(`Another instance is at work on ${describe(refOf(parent))}.`);
    return client.replace({ ...held, spec: wanted.spec }, options);
  }
}

/** It tries more than once, since a Lease that is left behind holds its parent up until it expires. It never throws. */
async function release(client: KubeClient, wanted: KubeObject, known?: LiveObject): Promise<void> {
  const hurried = client.within({ timeoutMs: RELEASE_TIMEOUT_MS });
  for (let attempt = 1; attempt <= RELEASE_ATTEMPTS; attempt++) {
    try {
      const lease = known ?? (await hurried.get(refOf(wanted)));
      if (lease && holderOf(lease) === holderOf(wanted)) await hurried.delete(lease);
      return;
    } catch (error) {
      if (hasCode(error, 409) || hasCode(error, 403)) return;
    }
  }
}
