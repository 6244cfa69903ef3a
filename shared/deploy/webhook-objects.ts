// The objects that serve an operator's webhooks. Their pods make the certificate or are given one, so they hold no key.
import { crdNameOf, NEVER_PRUNED } from '../definition/crd.ts';
import { webhooksNameOf } from '../definition/names.ts';
import { type OperatorDefinition, servesWebhooks } from '../definition/operator.ts';
import { isConverted } from '../definition/versions.ts';
import { type JsonObject, valueAt } from '../kube/json.ts';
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
import { ACCOUNT, CLUSTER_IP_SERVICE, CRD, DEPLOYMENT, DISRUPTION_BUDGET, SECRET } from './installed-kinds.ts';
import { podOf, WEBHOOK_PORT_NAME } from './operator-pod.ts';
import { webhookAccountPolicy } from './policies/webhook-account.ts';
import { type Grant, rolesOf } from './rbac.ts';

/** The operator whose webhooks an object serves. It is also the selector of their pods, which can never be changed. */
const WEBHOOKS_LABEL = 'stillpoint.dev/webhooks';
/** The kubelet's own number. Firewalls let the API server reach it, and on a private GKE cluster only it and 443. */
const DEFAULT_PORT = 10250;
const DEFAULT_REPLICAS = 2;
/** AKS would add terms to each namespaceSelector, and Helm's next apply would conflict with them: Azure/AKS#4002. */
const LEFT_ALONE_BY_AKS = { 'admissions.enforcer/disabled': 'true' };

export interface WebhookOptions {
  webhookPort?: number;
  webhookReplicas?: number;
  /** Where an installer that keeps the certificate and the caBundles itself mounts `tls.crt` and `tls.key`. */
  certificateFolder?: string;
  /** For a cluster older than 1.30, which serves no ValidatingAdmissionPolicy. */
  lacksPolicies?: boolean;
}

export const isWebhookConfiguration = (type: TypeRef): boolean =>
  sameKind(type, MUTATING) || sameKind(type, VALIDATING);

/** The operator, if this is the Deployment that serves its webhooks, or the Service, budget, RBAC or policy for that. */
export const webhooksServedBy = ({ metadata }: KubeObject): string | undefined => metadata.labels?.[WEBHOOKS_LABEL];

export const isWebhookDeployment = (object: KubeObject): boolean =>
  sameKind(object, DEPLOYMENT) && !!webhooksServedBy(object);

/** The operator that an object of an installation belongs to. Shared objects have none. */
export const operatorServedBy = (object: KubeObject): string | undefined =>
  webhooksServedBy(object) ?? object.metadata.labels?.[SERVES_LABEL];

const serviceOf = (operatorName: string, namespace: string): ServiceRef => ({
  namespace,
  name: webhooksNameOf(operatorName),
});

export const converterOf = (operatorName: string, namespace: string): JsonObject =>
  clientConfigOf(serviceOf(operatorName, namespace), PATHS.convert);

export function webhookObjects(
  operator: OperatorDefinition,
  image: string,
  installation: Installation,
  { webhookPort = DEFAULT_PORT, webhookReplicas = DEFAULT_REPLICAS, certificateFolder, lacksPolicies }: WebhookOptions,
): KubeObject[] {
  if (!servesWebhooks(operator)) return [];
  const service = serviceOf(operator.name, installation.namespace);
  const { name, namespace } = service;
  const labels = { [WEBHOOKS_LABEL]: operator.name };
  const head = (type: TypeRef): KubeObject => headOf(type, name, installation, operator.name);
  const selector = { matchLabels: labels };
  const variables = {
    STILLPOINT_NAMESPACE: namespace,
    STILLPOINT_WEBHOOKS: name,
    ...(certificateFolder && { STILLPOINT_CERTIFICATE_FOLDER: certificateFolder }),
  };
  const pod = {
    enableServiceLinks: false,
    // Only a wish, so that both pods also run on a cluster of one node.
    topologySpreadConstraints: [
      {
        maxSkew: 1,
        topologyKey: 'kubernetes.io/hostname',
        whenUnsatisfiable: 'ScheduleAnyway',
        labelSelector: selector,
      },
    ],
    ...podOf({ ...operator, name }, { image, variables }, webhookPort, 'HTTPS'),
  };
  const grants = [
    ...(certificateFolder ? storedVersionGrants(operator) : certificateGrants(operator, service)),
    ...scaleGrants(operator, installation),
  ];
  const workload: KubeObject[] = [
    head(ACCOUNT),
    ...rolesOf(name, grants, installation, operator.name),
    ...webhookAccountPolicy(service, labelsOf(installation, operator.name)),
    {
      ...head(CLUSTER_IP_SERVICE),
      spec: {
        type: 'ClusterIP',
        selector: labels,
        // By name, so that old pods and new ones both answer while the port changes.
        ports: [{ name: 'https', port: SERVICE_PORT, targetPort: WEBHOOK_PORT_NAME, protocol: 'TCP' }],
      },
    },
    {
      ...head(DEPLOYMENT),
      spec: { replicas: webhookReplicas, selector, template: { metadata: { labels }, spec: pod } },
    },
    {
      ...head(DISRUPTION_BUDGET),
      // Neither a lone pod nor one that is unready holds up a drain. An old API server would refuse the last field.
      spec: { selector, maxUnavailable: 1, ...(!lacksPolicies && { unhealthyPodEvictionPolicy: 'AlwaysAllow' }) },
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

const grantOn = (type: TypeRef, resourceNames: string[], verbs: string[], namespaces?: string[]): Grant[] =>
  resourceNames.length > 0
    ? [
        {
          rule: { apiGroups: [groupOf(type)], resources: [`${type.kind.toLowerCase()}s`], resourceNames, verbs },
          namespaces,
        },
      ]
    : [];

const convertedCrdsOf = ({ functions }: OperatorDefinition): string[] =>
  functions.filter(isConverted).map(({ resource }) => crdNameOf(resource));

function certificateGrants(operator: OperatorDefinition, service: ServiceRef): Grant[] {
  const home = [service.namespace];
  const kept = ['get', 'list', 'watch', 'patch'];
  return [
    // Unlike a plain create, one by server-side apply can be limited to a name.
    // On OpenShift, it takes `delete` to give a restored Secret its owner reference.
    ...grantOn(SECRET, [service.name], [...kept, 'create', 'delete'], home),
    ...grantOn(ACCOUNT, [service.name], ['get'], home),
    ...grantOn(CRD, convertedCrdsOf(operator), kept),
    ...configurationTypesOf(operator).flatMap((type) => grantOn(type, [configurationNameOf(service)], kept)),
  ];
}

const storedVersionGrants = (operator: OperatorDefinition): Grant[] => grantOn(CRD, convertedCrdsOf(operator), ['get']);

/** A review of a Scale lacks the parent. */
const scaleGrants = ({ functions }: OperatorDefinition, { watchNamespaces }: Installation): Grant[] =>
  functions
    .filter(({ admit, resource }) => admit && resource.own && resource.scale)
    .map(({ resource }) => ({
      rule: { apiGroups: [groupOf(resource)], resources: [resource.plural], verbs: ['get'] },
      namespaces: resource.namespaced ? watchNamespaces : undefined,
    }));

/** The port on which an installed Deployment serves webhooks. */
export function webhookPortOf(deployment: KubeObject): number | undefined {
  const port = valueAt(deployment, ['spec', 'template', 'spec', 'containers', 0, 'ports', 0, 'containerPort']);
  return typeof port === 'number' ? port : undefined;
}
