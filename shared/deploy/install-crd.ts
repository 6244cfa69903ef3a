import { setTimeout as sleep } from 'node:timers/promises';
import { applyChange } from '../apply/apply.ts';
import { planChange } from '../apply/change.ts';
import { crdOf, definersIn } from '../definition/crd.ts';
import type { FunctionDefinition } from '../definition/definition.ts';
import type { OperatorDefinition } from '../definition/operator.ts';
import { isConverted } from '../definition/versions.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasCode, UsageError, unlessKindIsMissing } from '../kube/errors.ts';
import { recordsAt, sameJson } from '../kube/json.ts';
import { type KubeObject, type LiveObject, refOf } from '../kube/objects.ts';
import { clientConfigsIn } from '../webhooks/configuration.ts';
import { refuseCrdLosses } from './install/crd-losses.ts';

const ATTEMPTS = 100;
const POLL_MS = 100;

export async function installCrds(client: KubeClient, operator: OperatorDefinition): Promise<void> {
  const definers = definersIn(operator);
  // One refusal leaves all of them as they were.
  for (const fn of definers) await crdWithoutWebhooks(client, fn);
  for (const fn of definers) await installCrd(client, fn);
}

/**
 * A function's CRD for a command that serves no webhooks to the cluster. It has `versions` only if a webhook that is
 * installed converts them already. Throws if it would do harm.
 */
export async function crdWithoutWebhooks(
  client: KubeClient,
  fn: FunctionDefinition,
): Promise<{ desired: KubeObject; live?: LiveObject }> {
  const live = await client.get(refOf(crdOf(fn)));
  const { caBundle: _, ...converter } = (live && clientConfigsIn(live)[0]) ?? {};
  const desired = crdOf(fn, Object.keys(converter).length > 0 ? converter : undefined);
  const namesIn = (crd: KubeObject): unknown[] =>
    recordsAt(crd, ['spec', 'versions'])
      .map(({ name }) => name)
      .sort();
  if (live && isConverted(fn) && !sameJson(namesIn(live), namesIn(desired))) {
    throw new UsageError(
      `The versions of ${live.metadata.name} change, which takes their webhook. Use deploy, manifests or chart.`,
    );
  }
  refuseCrdLosses(live, desired);
  return { desired, live };
}

/** Installs or updates a function's CRD, and waits until its kind is served. */
export async function installCrd(client: KubeClient, fn: FunctionDefinition): Promise<void> {
  for (let attempt = 1; ; attempt++) {
    try {
      const { desired, live } = await crdWithoutWebhooks(client, fn);
      await applyChange(client, await planChange(client, { desired, live, manager: 'stillpoint' }));
      break;
    } catch (error) {
      // Several instances may start at once.
      if (!hasCode(error, 409) || attempt === ATTEMPTS) throw error;
    }
  }
  for (let attempt = 1; attempt < ATTEMPTS; attempt++) {
    if (await client.resolve(fn.resource).catch(unlessKindIsMissing)) return;
    await sleep(POLL_MS);
  }
}
