// What tells the API server to call the webhooks: as it is installed, and as the running server completes it.
import type { FunctionDefinition } from '../definition/definition.ts';
import { type OperatorDefinition, servesWebhooks } from '../definition/operator.ts';
import { SYSTEM_NAMESPACE, type WebhookDefinition } from '../definition/webhook.ts';
import type { KubeClient } from '../kube/client.ts';
import { isRecord, type JsonObject, recordsAt, valueAt } from '../kube/json.ts';
import { groupOf, type KubeObject, type TypeRef } from '../kube/objects.ts';

const REGISTRATION = 'admissionregistration.k8s.io/v1';
export const MUTATING: TypeRef = { apiVersion: REGISTRATION, kind: 'MutatingWebhookConfiguration' };
export const VALIDATING: TypeRef = { apiVersion: REGISTRATION, kind: 'ValidatingWebhookConfiguration' };

export const PATHS = {
  mutate: '/mutate',
  validate: '/validate',
  convert: '/convert',
  oldVersion: '/old-version',
  testCall: '/test-call',
};

/** The refusal by which `deploy` knows that a call got through. */
export const TEST_CALL_ANSWER = 'The test call has arrived.';

export type Phase = 'mutate' | 'validate';

/** Follows the path of the phase. One server may answer for several operators. */
export const webhookPathOf = (operatorName: string, webhookName: string): string => `/${operatorName}/${webhookName}`;

export interface ServiceRef {
  namespace: string;
  name: string;
}

export const SERVICE_PORT = 443;
const TIMEOUT_S = 5;
const NAME_LABEL = 'kubernetes.io/metadata.name';
const SPEC_CHANGES = {
  name: 'spec-changes',
  expression: 'has(object.spec) != has(oldObject.spec) || (has(object.spec) && object.spec != oldObject.spec)',
};

export const configurationNameOf = ({ namespace, name }: ServiceRef): string => `${name}.${namespace}.stillpoint.dev`;

export const clientConfigOf = (service: ServiceRef, path: string): JsonObject => ({
  service: { ...service, path, port: SERVICE_PORT },
});

/**
 * While no pod answers, a create must be refused, and the removal of a finalizer must not. So `update` lets all through
 * then, and `spec` refuses changes to the spec. That takes `matchConditions`, which an older API server would refuse in a
 * manifest, so `spec` is installed without rules.
 */
export function webhooksOf(
  { resource }: FunctionDefinition,
  phase: Phase,
  service: ServiceRef,
  namespaces?: readonly string[],
): JsonObject[] {
  if (!resource.own) return [];
  const { group, version, plural } = resource;
  const selector = { matchExpressions: [{ key: NAME_LABEL, operator: 'In', values: namespaces }] };
  const webhook = (name: string, failurePolicy: string, operation?: string, resources = [plural]): JsonObject => ({
    name: `${name}.${plural}.${group}`,
    admissionReviewVersions: ['v1'],
    clientConfig: clientConfigOf(service, PATHS[phase]),
    failurePolicy,
    matchPolicy: 'Equivalent',
    sideEffects: 'None',
    timeoutSeconds: TIMEOUT_S,
    ...(namespaces && resource.namespaced && { namespaceSelector: selector }),
    ...(operation && {
      rules: [{ apiGroups: [group], apiVersions: [version], operations: [operation], resources, scope: '*' }],
    }),
  });
  const isScaled = phase === 'validate' && resource.scale;
  return [
    webhook('create', 'Fail', 'CREATE'),
    webhook('update', 'Ignore', 'UPDATE', [plural, ...(isScaled ? [`${plural}/scale`] : [])]),
    ...(phase === 'validate' ? [webhook('spec', 'Fail')] : []),
  ];
}

/** Checks writes in the converted versions. They need the pod in any case, so this refuses nothing more while it is down. */
export function oldVersionWebhooksOf({ resource }: FunctionDefinition, service: ServiceRef): JsonObject[] {
  const apiVersions = resource.own ? Object.keys(resource.versions) : [];
  if (!resource.own || apiVersions.length === 0) return [];
  const { group, plural } = resource;
  const resources = [plural, `${plural}/status`];
  return [
    {
      name: `old-version.${plural}.${group}`,
      admissionReviewVersions: ['v1'],
      clientConfig: clientConfigOf(service, PATHS.oldVersion),
      failurePolicy: 'Fail',
      matchPolicy: 'Exact',
      sideEffects: 'None',
      timeoutSeconds: TIMEOUT_S,
      rules: [{ apiGroups: [group], apiVersions, operations: ['CREATE', 'UPDATE'], resources, scope: '*' }],
    },
  ];
}

/** For a result of `defineWebhook`. The API server does not apply a namespace selector to a cluster-scoped kind. */
export function interceptorOf(
  operatorName: string,
  { name, resource, failurePolicy }: WebhookDefinition,
  phase: Phase,
  service: ServiceRef,
  namespaces?: readonly string[],
): JsonObject {
  const matchExpressions = [
    { key: NAME_LABEL, operator: 'NotIn', values: [...new Set([SYSTEM_NAMESPACE, service.namespace])] },
    ...(namespaces ? [{ key: NAME_LABEL, operator: 'In', values: namespaces }] : []),
  ];
  const rule = {
    apiGroups: [groupOf(resource)],
    apiVersions: resource.apiVersion.split('/').slice(-1),
    operations: ['CREATE', 'UPDATE'],
    resources: [resource.plural],
    scope: '*',
  };
  return {
    name: `webhook.${name}.stillpoint.dev`,
    admissionReviewVersions: ['v1'],
    clientConfig: clientConfigOf(service, PATHS[phase] + webhookPathOf(operatorName, name)),
    failurePolicy,
    matchPolicy: 'Equivalent',
    sideEffects: 'None',
    timeoutSeconds: TIMEOUT_S,
    namespaceSelector: { matchExpressions },
    ...(Object.keys(resource.labels).length > 0 && { objectSelector: { matchLabels: resource.labels } }),
    rules: [rule],
  };
}

/** Those that the operator needs. */
export const configurationTypesOf = (operator: OperatorDefinition): TypeRef[] => [
  ...(operator.webhooks.length > 0 || operator.functions.some(({ admit }) => admit) ? [MUTATING] : []),
  ...(servesWebhooks(operator) ? [VALIDATING] : []),
];

export async function hasMatchConditions(client: KubeClient): Promise<boolean> {
  const version = await client.request({ method: 'GET', path: '/version' });
  return Number.parseInt(String(valueAt(version, ['minor'])), 10) >= 28;
}

/** A configuration in which each `spec` webhook has the rules of its `update`, for changes to the spec alone. */
export function withSpecRules<Given extends KubeObject>(configuration: Given): Given {
  const webhooks = recordsAt(configuration, ['webhooks']);
  const completed = webhooks.map((webhook) => {
    const update = webhooks.find(
      ({ name }) => webhook.name === String(name).replace(/^update\./, 'spec.') && name !== webhook.name,
    );
    return update ? { ...webhook, rules: update.rules, matchConditions: [SPEC_CHANGES] } : webhook;
  });
  return webhooks.length > 0 ? { ...configuration, webhooks: completed } : configuration;
}

/** Those of a webhook configuration, or of a CRD. */
export const clientConfigsIn = (object: KubeObject): JsonObject[] =>
  [...recordsAt(object, ['webhooks']), valueAt(object, ['spec', 'conversion', 'webhook'])]
    .map((webhook) => valueAt(webhook, ['clientConfig']))
    .filter(isRecord);

export const callsService = (clientConfig: JsonObject, { namespace, name }: ServiceRef): boolean =>
  valueAt(clientConfig, ['service', 'namespace']) === namespace && valueAt(clientConfig, ['service', 'name']) === name;

/** A copy, in which `edit` has changed each `clientConfig`. */
export function withClientConfigs<Given extends KubeObject>(
  object: Given,
  edit: (clientConfig: JsonObject) => void,
): Given {
  const copy = structuredClone(object);
  for (const clientConfig of clientConfigsIn(copy)) edit(clientConfig);
  return copy;
}
