// The objects that serve an operator's webhooks. Its pod makes the certificate, so they hold no key.
import { crdNameOf, NEVER_PRUNED } from '../definition/crd.ts';
import { webhooksNameOf } from '../definition/names.ts';
import { type OperatorDefinition, servesWebhooks } from '../definition/operator.ts';
import { isConverted } from '../definition/versions.ts';
import type { JsonObject } from '../kube/json.ts';
import { groupOf, type KubeObject, sameKind, type TypeRef } from '../kube/objects.ts';
import {
  clientConfigOf,
  configurationNameOf,
  configurationTypesOf,
  interceptorOf,
  MUTATING,
  oldVersionWebhooksOf,
  PATHS,
  type Phase,
  SERVICE_PORT,
  type ServiceRef,
  VALIDATING,
  webhooksOf,
} from '../webhooks/configuration.ts';
import { headOf, type Installation, labelsOf, SERVES_LABEL } from './installation.ts';
import { ACCOUNT, CLUSTER_IP_SERVICE, CRD, DEPLOYMENT, SECRET } from './installed-kinds.ts';
import { podOf } from './operator-pod.ts';
import { webhookAccountPolicy } from './policies/webhook-account.ts';
import { type Grant, rolesOf } from './rbac.ts';

/** The operator whose webhooks an object serves. It is also the selector of their pods, which can never be changed. */
const WEBHOOKS_LABEL = 'stillpoint.dev/webhooks';
const PORT = 9443;
/** AKS would add terms to each namespaceSelector, and Helm's next apply would conflict with them: Azure/AKS#4002. */
const LEFT_ALONE_BY_AKS = { 'admissions.enforcer/disabled': 'true' };

export const isWebhookConfiguration = (type: TypeRef): boolean =>
  sameKind(type, MUTATING) || sameKind(type, VALIDATING);

/** The operator, if this is the Deployment that serves its webhooks, or the Service, RBAC or policy for that. */
export const webhooksServedBy = ({ metadata }: KubeObject): string | undefined => metadata.labels?.[WEBHOOKS_LABEL];

/** The operator that an object of an installation belongs to. Shared objects have none. */
export const operatorServedBy = (object: KubeObject): string | undefined =>
  webhooksServedBy(object) ?? object.metadata.labels?.[SERVES_LABEL];

const serviceOf = (operatorName: string, namespace: string): ServiceRef => ({
  namespace,
  name: webhooksNameOf(operatorName),
});

export const converterOf = (operatorName: string, namespace: string): JsonObject =>
  clientConfigOf(serviceOf(operatorName, namespace), PATHS.convert);

export function webhookObjects(operator: OperatorDefinition, image: string, installation: Installation): KubeObject[] {
  if (!servesWebhooks(operator)) return [];
  const service = serviceOf(operator.name, installation.namespace);
  const { name, namespace } = service;
  const labels = { [WEBHOOKS_LABEL]: operator.name };
  const head = (type: TypeRef): KubeObject => headOf(type, name, installation, operator.name);
  const variables = { STILLPOINT_NAMESPACE: namespace, STILLPOINT_WEBHOOKS: name };
  const pod = { enableServiceLinks: false, ...podOf({ ...operator, name }, { image, variables }, PORT, 'HTTPS') };
  const workload: KubeObject[] = [
    head(ACCOUNT),
    ...rolesOf(name, grantsOf(operator, service, installation), installation, operator.name),
    ...webhookAccountPolicy(service, labelsOf(installation, operator.name)),
    {
      ...head(CLUSTER_IP_SERVICE),
      spec: {
        type: 'ClusterIP',
        selector: labels,
        ports: [{ name: 'https', port: SERVICE_PORT, targetPort: PORT, protocol: 'TCP' }],
      },
    },
    {
      ...head(DEPLOYMENT),
      spec: { replicas: 1, selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } },
    },
  ];
  const admitting = operator.functions.filter(({ admit }) => admit);
  const admission = (phase: Phase): JsonObject[] => [
    ...admitting.flatMap((fn) => webhooksOf(fn, phase, service, installation.watchNamespaces)),
    ...operator.webhooks.map((each) =>
      interceptorOf(operator.name, each, phase, service, installation.watchNamespaces),
    ),
  ];
  const oldVersions = operator.functions.flatMap((fn) => oldVersionWebhooksOf(fn, service));
  const configuration = (type: TypeRef): KubeObject => ({
    ...type,
    metadata: {
      name: configurationNameOf(service),
      labels: labelsOf(installation, operator.name),
      annotations: LEFT_ALONE_BY_AKS,
    },
    webhooks: sameKind(type, MUTATING) ? admission('mutate') : [...admission('validate'), ...oldVersions],
  });
  // A CRD that stays needs its conversion webhook, or its objects and their namespaces could never be deleted.
  const kept = operator.functions.some(isConverted) && { annotations: NEVER_PRUNED };
  return [
    ...workload.map(({ metadata, ...rest }) => ({
      ...rest,
      metadata: { ...metadata, labels: { ...metadata.labels, ...labels }, ...kept },
    })),
    ...configurationTypesOf(operator).map(configuration),
  ];
}

function grantsOf(operator: OperatorDefinition, service: ServiceRef, installation: Installation): Grant[] {
  const { functions } = operator;
  const home = [service.namespace];
  const kept = ['get', 'list', 'watch', 'patch'];
  const on = (type: TypeRef, resourceNames: string[], verbs: string[], namespaces?: string[]): Grant => ({
    rule: { apiGroups: [groupOf(type)], resources: [`${type.kind.toLowerCase()}s`], resourceNames, verbs },
    namespaces,
  });
  const crds = functions.filter(isConverted).map(({ resource }) => crdNameOf(resource));
  const admitting = functions.filter(({ admit }) => admit);
  return [
    // Unlike a plain create, one by server-side apply can be limited to a name.
    // On OpenShift, it takes `delete` to give a restored Secret its owner reference.
    on(SECRET, [service.name], [...kept, 'create', 'delete'], home),
    on(ACCOUNT, [service.name], ['get'], home),
    ...(crds.length > 0 ? [on(CRD, crds, kept)] : []),
    ...configurationTypesOf(operator).map((type) => on(type, [configurationNameOf(service)], kept)),
    ...admitting
      .filter(({ resource }) => resource.own && resource.scale)
      .map(({ resource }) => ({
        rule: { apiGroups: [groupOf(resource)], resources: [resource.plural], verbs: ['get'] },
        namespaces: resource.namespaced ? installation.watchNamespaces : undefined,
      })),
  ];
}
