// Tells the API server which certificates to trust.
import type { KubeClient } from '../../kube/client.ts';
import { sameJson } from '../../kube/json.ts';
import type { LiveObject, ObjectRef } from '../../kube/objects.ts';
import {
  callsService,
  clientConfigsIn,
  hasMatchConditions,
  type ServiceRef,
  withClientConfigs,
  withSpecRules,
} from '../configuration.ts';
import { MANAGER } from './secret.ts';

/** @param ref A webhook configuration or a CRD. One that is missing, or calls another Service, is left alone. */
export async function publish(
  client: KubeClient,
  ref: ObjectRef,
  service: ServiceRef,
  caBundle: string,
): Promise<void> {
  const live = await client.get(ref);
  if (!live || !clientConfigsIn(live).some((config) => callsService(config, service))) return;
  const completed = (await hasMatchConditions(client)) ? withSpecRules(live) : live;
  const wanted = withClientConfigs(completed, (config) => {
    if (callsService(config, service)) config.caBundle = caBundle;
  });
  const field = live.webhooks ? 'webhooks' : 'spec';
  const change = { op: 'replace', path: `/${field}`, value: wanted[field] } as const;
  const isCurrent = sameJson(live[field], wanted[field]);
  await disown(client, isCurrent ? live : await client.patchUnchanged(live, [change], { manager: MANAGER }));
}

/** Server-side apply keeps what another manager owns, so a caBundle of ours would keep it from removing the webhook. */
async function disown(client: KubeClient, live: LiveObject): Promise<void> {
  const { managedFields = [] } = live.metadata;
  const others = managedFields.filter(({ manager }) => manager !== MANAGER);
  if (others.length === managedFields.length) return;
  await client.patchUnchanged(live, [{ op: 'replace', path: '/metadata/managedFields', value: others }]);
}
