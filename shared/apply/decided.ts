// What the cluster has decided about a live object, and an apply of the desired one would undo.
import type { ObjectClient } from '../kube/client.ts';
import { isRecord, type JsonPath, recordsAt, sameJson, valueAt } from '../kube/json.ts';
import { type KubeObject, kindKey, type LiveObject } from '../kube/objects.ts';
import { edited } from './edits.ts';
import { appliedFields } from './managed-fields.ts';
import { isCustom } from './normalize.ts';

const STORAGE = ['spec', 'resources', 'requests', 'storage'];

type Rule = (desired: KubeObject, live: LiveObject, manager: string) => JsonPath[];

/** `Cg==` is a line break, which manifests hold for the schemas that once required a certificate. */
const blanks = (desired: KubeObject, ...paths: JsonPath[]): JsonPath[] =>
  paths.filter((path) => ['', 'Cg=='].includes(valueAt(desired, path) as string));

const webhookBundles: Rule = (desired) =>
  blanks(desired, ...recordsAt(desired, ['webhooks']).map((_, at) => ['webhooks', at, 'clientConfig', 'caBundle']));

// No general rule will do: elsewhere an empty value, such as a NetworkPolicy's `ingress`, must be defended.
const FILLED_IN: Record<string, Rule> = {
  'rbac.authorization.k8s.io/ClusterRole': (desired) => (desired.aggregationRule ? [['rules']] : []),
  'admissionregistration.k8s.io/MutatingWebhookConfiguration': webhookBundles,
  'admissionregistration.k8s.io/ValidatingWebhookConfiguration': webhookBundles,
  'apiregistration.k8s.io/APIService': (desired) => blanks(desired, ['spec', 'caBundle']),
  'apiextensions.k8s.io/CustomResourceDefinition': (desired) =>
    blanks(desired, ['spec', 'conversion', 'webhook', 'clientConfig', 'caBundle']),
  '/Pod': (desired) => blanks(desired, ['spec', 'nodeName']),

  // A volume cannot shrink. If the larger size was our own, the server's refusal should be heard.
  '/PersistentVolumeClaim': (desired, live, manager) => {
    const isOurs = valueAt(
      appliedFields(live, manager),
      STORAGE.map((field) => `f:${field}`),
    );
    return !isOurs && bytesOf(valueAt(live, STORAGE)) > bytesOf(valueAt(desired, STORAGE)) ? [STORAGE] : [];
  },
};

/** NaN for what is no quantity. */
function bytesOf(quantity: unknown): number {
  const [, digits, prefix, binary] = /^(.*?)(?:([mkKMGTPE])(i)?)?$/.exec(String(quantity)) ?? [];
  const power = prefix === 'm' ? -1 : prefix ? 'KMGTPE'.indexOf(prefix.toUpperCase()) + 1 : 0;
  return Number(digits) * (binary ? 1024 : 1000) ** power;
}

/** The desired object without the fields that are someone else's to fill in. */
export function withoutFilledIn(desired: KubeObject, live: LiveObject, manager: string): KubeObject {
  const paths = FILLED_IN[kindKey(desired)]?.(desired, live, manager) ?? [];
  return edited(
    desired,
    paths.filter((at) => !sameJson(valueAt(desired, at), valueAt(live, at))).map((at) => ({ at })),
  );
}

export const replicasOf = (object: KubeObject): unknown => valueAt(object, ['spec', 'replicas']);

/** The desired object at the live one's scale, unless it names its own. */
export async function withLiveReplicas(
  client: ObjectClient,
  desired: KubeObject,
  live: LiveObject,
): Promise<KubeObject> {
  const replicas = replicasOf(live);
  if (replicas === undefined || replicasOf(desired) !== undefined || !isRecord(desired.spec)) return desired;
  return (await isScalable(client, live)) ? { ...desired, spec: { ...desired.spec, replicas } } : desired;
}

/** Dropping our `replicas` would reset it before an autoscaler has set it. Zero does go, since none starts from there. */
export const holdsOurScale = (live: LiveObject, manager: string): boolean =>
  !!appliedFields(live, manager)['f:spec']?.['f:replicas'] && replicasOf(live) !== 0;

const isScalable = async (client: ObjectClient, live: LiveObject): Promise<boolean> =>
  !isCustom(live) || client.hasSubresource(live, 'scale');
