import { randomUUID } from 'node:crypto';
import { FUNCTION_LABEL, fieldManagerOf, PARENT_LABEL } from '../../definition/names.ts';
import type { KubeClient } from '../../kube/client.ts';
import { hasCode } from '../../kube/errors.ts';
import { valueAt } from '../../kube/json.ts';
import { toSelector } from '../../kube/labels.ts';
import { describe, type KubeObject, type LiveObject, refOf } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import type { Controller } from '../context/controller.ts';
import { Unavailable } from '../context/interruptions.ts';
import { nameOf, parentId } from '../parent/identity.ts';
import type { ParentWriter } from '../parent/writer.ts';

// The holder's signal is aborted at its timeout. This allows for its last request.
const MARGIN_S = 15;
const RELEASE_ATTEMPTS = 3;
const RELEASE_TIMEOUT_MS = 2000;

const LEASE = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease' };

const holderOf = (lease: KubeObject | undefined): unknown => valueAt(lease, ['spec', 'holderIdentity']);

/** By the API server's clock, which is the one that all instances share. */
function isHeld(lease: LiveObject, client: KubeClient): boolean {
  const seconds = Number(valueAt(lease, ['spec', 'leaseDurationSeconds']));
  return Date.parse(String(valueAt(lease, ['spec', 'renewTime']))) + seconds * 1000 > client.serverTime();
}

/** Runs outside work for one parent in one instance at a time. */
export async function underLease<Value>(
  writer: ParentWriter,
  signal: AbortSignal,
  work: () => Promise<Value>,
): Promise<Value> {
  const { client } = writer.controller;
  await writer.claim();
  const wanted = leaseFor(writer);
  const lease = await acquire(writer, wanted).catch(async (error: unknown) => {
    // A write whose answer was lost may have taken it all the same.
    if (!(error instanceof Unavailable || hasCode(error, 409))) await release(client, wanted);
    throw error;
  });
  let hasStarted = false;
  try {
    // The last holder may have done this very work since the parent was read.
    await writer.confirm();
    hasStarted = true;
    return await work();
  } finally {
    // Work that timed out may still be running, so its Lease is left to expire.
    if (lease && !(hasStarted && signal.aborted)) await release(client, wanted, lease);
  }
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

function leaseFor({ controller: { fn, client, namespace }, latest: parent }: ParentWriter): KubeObject {
  // Not in the parent's namespace: while that is being deleted nothing can be created in it, and `finalize` must run.
  const metadata = {
    namespace,
    name: `${fn.name}-${parentId(nameOf(parent))}`,
    labels: { [FUNCTION_LABEL]: fn.name },
  };
  const spec = {
    holderIdentity: randomUUID(),
    leaseDurationSeconds: Math.ceil(fn.settings.timeoutMs / 1000) + MARGIN_S,
    renewTime: new Date(Math.round(client.serverTime())).toISOString().replace('Z', '000Z'),
  };
  return { ...LEASE, metadata, spec };
}

const isTerminating = (error: unknown): boolean =>
  hasCode(error, 403) && error.causes.some(({ reason }) => reason === 'NamespaceTerminating');

/** Undefined while the function's own namespace is being deleted. It takes no new Lease, and may wait for this work. */
async function acquire(
  { controller: { fn, client }, latest }: ParentWriter,
  wanted: KubeObject,
): Promise<LiveObject | undefined> {
  const options = { manager: fieldManagerOf(fn.name) };
  try {
    return await client.create(wanted, options);
  } catch (error) {
    if (!hasCode(error, 409) && !isTerminating(error)) throw error;
    const held = await client.get(refOf(wanted));
    if (!held) return isTerminating(error) ? undefined : client.create(wanted, options);
    if (isHeld(held, client)) throw new Unavailable(`Another instance is at work on ${describe(refOf(latest))}.`);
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
