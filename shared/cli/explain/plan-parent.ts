// Plans one parent, and finds out what of that may be shown.
import { isSecret } from '../../apply/secrets.ts';
import type { FunctionDefinition } from '../../definition/definition.ts';
import type { KubeClient } from '../../kube/client.ts';
import { describe, type KubeObject, type LiveObject, refOf } from '../../kube/objects.ts';
import { ledgerOf } from '../../reconcile/parent/parent-kind.ts';
import { asLive, preview, renderLive } from '../../reconcile/preview.ts';
import { type Exposure, Recording } from './exposure.ts';
import { BLIND_NOTE } from './mask.ts';
import { type ParentPlan, reportOf } from './plan-report.ts';

/** @param live The parent as it is, if `parent` is an edit of it. */
export async function planParent(
  fn: FunctionDefinition,
  client: KubeClient,
  parent: KubeObject,
  live?: LiveObject,
): Promise<ParentPlan> {
  const recording = new Recording(fn);
  const found = await preview(recording.fn, client, parent);
  const after = await recording.exposure((which) => renderLive(which, client, asLive(parent), recording.now));
  if (after.isBlind) console.error(`${describe(refOf(parent))}: ${BLIND_NOTE}`);
  const isOld = recording.hasSeenSecret || hadSecret(fn, asLive(parent));
  // The live parent vouches for the old values that it still gives.
  const earlier = isOld && live ? await exposureOf(fn, client, live) : after;
  const before = { ...earlier, harmless: new Set([...earlier.harmless, ...after.harmless]), isOld };
  return reportOf(parent, found, { before, after });
}

/** At its last reconcile, which may have been by other code. */
function hadSecret(fn: FunctionDefinition, parent: LiveObject): boolean {
  const { reads = [], children = [] } = ledgerOf(fn, parent) ?? {};
  return [...reads, ...children].some(isSecret);
}

async function exposureOf(fn: FunctionDefinition, client: KubeClient, parent: LiveObject): Promise<Exposure> {
  const recording = new Recording(fn);
  const render = (which: FunctionDefinition): Promise<unknown> => renderLive(which, client, parent, recording.now);
  await render(recording.fn).catch(() => {});
  return recording.exposure(render);
}
