// The API server is told to call a webhook only while a pod can answer.
import { setTimeout as sleep } from 'node:timers/promises';
import { crdNameOf } from '../../definition/crd.ts';
import { webhooksNameOf } from '../../definition/names.ts';
import type { KubeClient } from '../../kube/client.ts';
import { unlessKindIsMissing } from '../../kube/errors.ts';
import { recordsAt, valueAt } from '../../kube/json.ts';
import { describe, type KubeObject, type LiveObject, refOf, sameKind } from '../../kube/objects.ts';
import { callsService, clientConfigsIn } from '../../webhooks/configuration.ts';
import { CRD, NAMESPACE } from '../installed-kinds.ts';
import { functionsIn, type Member } from '../member.ts';
import { migrate } from '../migrate.ts';
import { isWebhookConfiguration, isWebhookDeployment, webhooksServedBy } from '../webhook-objects.ts';

const TRUST_MS = 15_000;
const POLL_MS = 100;

/** The pod comes before a CRD that needs it, and admission last, so that a deploy that fails has blocked nothing. */
export function stageOf(object: KubeObject): number {
  if (sameKind(object, NAMESPACE) || webhooksServedBy(object)) return 0;
  return isWebhookConfiguration(object) ? 2 : 1;
}

/** The Deployment that would answer a CRD's or a configuration's webhooks. */
export function answererOf(caller: KubeObject, wanted: readonly KubeObject[]): KubeObject | undefined {
  const name = valueAt(clientConfigsIn(caller), [0, 'service', 'name']);
  return wanted.find((object) => isWebhookDeployment(object) && object.metadata.name === name);
}

/** Returns a warning if the pod does not publish its certificate. */
export async function untilTrusted(client: KubeClient, caller: KubeObject): Promise<string | undefined> {
  if (clientConfigsIn(caller).length === 0) return undefined;
  for (const deadline = Date.now() + TRUST_MS; Date.now() < deadline; await sleep(POLL_MS)) {
    const live = await client.get(refOf(caller));
    if (live && clientConfigsIn(live).every(({ caBundle }) => caBundle)) return undefined;
  }
  return `${describe(refOf(caller))} has no caBundle yet, so its webhooks fail. See the log of their pod.`;
}

/** The CRDs that these operators convert, and that nothing will once `wanted` has replaced them. */
export async function strandedCrds(
  client: KubeClient,
  leaving: readonly Member[],
  namespace: string,
  wanted: readonly KubeObject[],
): Promise<LiveObject[]> {
  const stranded: LiveObject[] = [];
  for (const member of leaving) {
    const service = { namespace, name: webhooksNameOf(member.name) };
    for (const { parent } of functionsIn(member).filter((fn) => fn.parent.own)) {
      const info = await client.resolve(parent).catch(unlessKindIsMissing);
      const name = info && crdNameOf({ ...parent, ...info });
      if (!name || wanted.some((object) => sameKind(object, CRD) && object.metadata.name === name)) continue;
      const crd = await client.get({ ...CRD, name });
      if (crd && clientConfigsIn(crd).some((config) => callsService(config, service))) stranded.push(crd);
    }
  }
  return stranded;
}

/** Leaves a CRD that needs no webhook. Otherwise its objects could be neither listed nor deleted, nor their namespaces. */
export async function stopConverting(client: KubeClient, crd: LiveObject): Promise<void> {
  await migrate(client, crd);
  const versions = recordsAt(crd, ['spec', 'versions']);
  const spec = {
    conversion: { strategy: 'None', webhook: null },
    versions: versions.filter(({ storage }) => storage),
  };
  await client.patch(refOf(crd), { spec });
}
