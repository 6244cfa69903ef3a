import { setTimeout as sleep } from 'node:timers/promises';
import { applyChange } from '../apply/apply.ts';
import { planChange } from '../apply/plan.ts';
import { crdOf, definersIn } from '../definition/crd.ts';
import type { FunctionDefinition } from '../definition/definition.ts';
import type { OperatorDefinition } from '../definition/operator.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasCode, unlessKindIsMissing } from '../kube/errors.ts';
import { refOf } from '../kube/objects.ts';
import { refuseCrdLosses } from './rollout/crd-losses.ts';

const ATTEMPTS = 100;
const POLL_MS = 100;

export async function installCrds(client: KubeClient, operator: OperatorDefinition): Promise<void> {
  const definers = definersIn(operator);
  // One refusal leaves all of them as they were.
  for (const crd of definers.map((fn) => crdOf(fn))) refuseCrdLosses(await client.get(refOf(crd)), crd);
  for (const fn of definers) await installCrd(client, fn);
}

/** Installs or updates a function's CRD, and waits until its kind is served. */
export async function installCrd(client: KubeClient, fn: FunctionDefinition): Promise<void> {
  const desired = crdOf(fn);
  for (let attempt = 1; ; attempt++) {
    try {
      const live = await client.get(refOf(desired));
      refuseCrdLosses(live, desired);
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
