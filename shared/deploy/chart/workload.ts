// An operator's workload and ServiceAccount, with values in place of what an installer may change.

import { RELEASE_ANNOTATION } from '../../definition/names.ts';
import { hasFunctions, type OperatorDefinition } from '../../definition/operator.ts';
import { ALL_NAMESPACES, NAMESPACES_VARIABLE } from '../../hosts/watcher/watched-function.ts';
import { type JsonObject, recordsAt, valueAt } from '../../kube/json.ts';
import { type KubeObject, sameKind } from '../../kube/objects.ts';
import { DEPLOYMENT, SERVICE } from '../installed-kinds.ts';
import { envValue } from '../operator-pod.ts';
import { webhookPortOf, webhooksServedBy } from '../webhook-objects.ts';
import { entriesOf, optional, scalar, spliced } from './holes.ts';
import { OBJECT, OBJECTS, TEXT, TEXTS, type Values } from './values.ts';

export interface Workload {
  operator: OperatorDefinition;
  /** Its Deployment or Knative Service, with none but the runtime's own variables. Without functions, its webhooks'. */
  object: KubeObject;
  /** The Deployment that serves its webhooks, if it has any. */
  webhooks?: KubeObject;
  /** The expression for its values. */
  at: string;
  chart: string;
}

/** Values that are fields of the pod or its container, under the same names. */
const POD_FIELDS = {
  imagePullSecrets: OBJECTS,
  nodeSelector: TEXTS,
  tolerations: OBJECTS,
  affinity: OBJECT,
  topologySpreadConstraints: OBJECTS,
  priorityClassName: TEXT,
  volumes: OBJECTS,
};
const CONTAINER_FIELDS = { resources: OBJECT, securityContext: OBJECT, envFrom: OBJECTS, volumeMounts: OBJECTS };
const EMPTY: JsonObject = { array: [], object: {}, string: '' };

export const isWorkload = (object: KubeObject): boolean => sameKind(object, DEPLOYMENT) || sameKind(object, SERVICE);

function partsOf(object: KubeObject) {
  const spec = object.spec as JsonObject & { template: { metadata: JsonObject; spec: JsonObject } };
  const [container = {}] = recordsAt(spec.template.spec, ['containers']);
  const variables = container.env as { name: string; value: string }[];
  return { spec, metadata: spec.template.metadata, pod: spec.template.spec, container, variables };
}

/** The author's settings are the defaults. */
export function workloadValues({ operator, object, webhooks }: Workload, repository: string, tag: string): Values {
  const { settings } = operator;
  const { spec, metadata, pod, container, variables } = partsOf(object);
  const copied = (fields: Record<string, { type: string }>, from: JsonObject, whose: string): Values =>
    Object.fromEntries(
      Object.entries(fields).map(([key, schema]) => [
        key,
        { about: `The ${whose}'s ${key}.`, schema, initial: from[key] ?? EMPTY[schema.type] },
      ]),
    );
  const reserved = [...new Set(['PORT', ...variables.map(({ name }) => name)])];
  const env = Object.entries(settings.env)
    .filter(([name]) => !reserved.includes(name))
    .map(([name, value]) => [name, typeof value === 'string' ? value : valueAt(envValue(value), ['valueFrom'])]);
  return {
    image: {
      about: 'The image that `stillpoint build` pushed.',
      fields: {
        repository: { about: 'Without a tag.', schema: { ...TEXT, minLength: 1 }, initial: repository },
        tag: { about: "If empty, the chart's appVersion.", schema: { type: ['string', 'integer'] }, initial: '' },
        digest: {
          about: 'Such as sha256:1f2e. It comes before the tag.',
          schema: { ...TEXT, pattern: '^(\\w+:[0-9a-f]{32,})?$' },
          initial: '',
        },
        pullPolicy: {
          about: 'When a node pulls it.',
          schema: { enum: ['Always', 'IfNotPresent', 'Never'] },
          initial: tag === 'latest' ? 'Always' : 'IfNotPresent',
        },
      },
    },
    ...(sameKind(object, DEPLOYMENT) &&
      hasFunctions(operator) && {
        replicaCount: {
          about: 'All replicas work; none is a leader.',
          schema: { type: 'integer', minimum: 0 },
          initial: spec.replicas,
        },
      }),
    ...(webhooks && {
      webhookReplicaCount: {
        about:
          'Of the pod that serves the webhooks, which takes the other values too. Give 1 on a cluster of one node.',
        schema: { type: 'integer', minimum: 1 },
        initial: partsOf(webhooks).spec.replicas,
      },
      webhookPort: {
        about:
          'The API server must reach it. A private GKE cluster has 10250 open, and on EKS Fargate that one is taken.',
        schema: { type: 'integer', minimum: 1024, maximum: 65_535 },
        initial: webhookPortOf(webhooks),
      },
    }),
    env: {
      about: 'Variables by name: text, or what would stand under valueFrom.',
      schema: {
        ...OBJECT,
        propertyNames: { not: { enum: reserved } },
        additionalProperties: { type: ['string', 'number', 'boolean', 'object'] },
      },
      initial: Object.fromEntries(env),
    },
    ...copied(CONTAINER_FIELDS, container, 'container'),
    ...copied(POD_FIELDS, pod, 'pod'),
    podSecurityContext: { about: "The pod's securityContext.", schema: OBJECT, initial: {} },
    podLabels: { about: 'Further labels of the pod.', schema: TEXTS, initial: {} },
    podAnnotations: { about: "The pod's annotations.", schema: TEXTS, initial: metadata.annotations ?? {} },
    ...(hasFunctions(operator) && {
      serviceAccount: {
        about: 'The ServiceAccount, which the chart creates.',
        fields: {
          annotations: {
            about: "Such as a cloud's workload identity.",
            schema: TEXTS,
            initial: settings.accountAnnotations,
          },
        },
      },
    }),
  };
}

function releaseHole({ object, at, chart }: Workload): string {
  const id = partsOf(object).variables.find(({ name }) => name === 'STILLPOINT_RELEASE')?.value;
  return scalar(`include "${chart}.release" (list $ "${id}" ${at})`);
}

export function withValues(workload: Workload): KubeObject {
  const { object, at, chart } = workload;
  const { spec, metadata, pod, container, variables } = partsOf(object);
  const holes = (fields: object): JsonObject =>
    Object.fromEntries(Object.keys(fields).map((key) => [key, optional(`${at}.${key}`)]));
  const servesWebhooks = !!webhooksServedBy(object);
  const port = `${at}.webhookPort | int`;
  const variableHoles: Record<string, string> = {
    STILLPOINT_RELEASE: releaseHole(workload),
    ...(servesWebhooks && { PORT: scalar(`${port} | quote`) }),
  };
  const env = variables
    .filter(({ name }) => name !== 'STILLPOINT_WATCH_NAMESPACES')
    .map((each) => ({ ...each, value: variableHoles[each.name] ?? each.value }));
  const filled = {
    ...container,
    image: scalar(`include "${chart}.image" (list $ ${at}) | quote`),
    imagePullPolicy: scalar(`${at}.image.pullPolicy | quote`),
    env: [spliced(`include "${chart}.env" (list $ ${at})`), ...env],
    ...(servesWebhooks && {
      ports: recordsAt(container, ['ports']).map((each) => ({ ...each, containerPort: scalar(port) })),
    }),
    ...holes(CONTAINER_FIELDS),
  };
  const count = servesWebhooks ? 'webhookReplicaCount' : 'replicaCount';
  const ownSpread = JSON.stringify(JSON.stringify(pod.topologySpreadConstraints));
  const spread = ownSpread && {
    topologySpreadConstraints: optional(`${at}.topologySpreadConstraints | default (fromJsonArray ${ownSpread})`),
  };
  const template = {
    metadata: {
      labels: metadata.labels
        ? { ...entriesOf(chart, `${at}.podLabels`), ...metadata.labels }
        : optional(`${at}.podLabels`),
      annotations: optional(`${at}.podAnnotations`),
    },
    spec: {
      ...pod,
      containers: [filled],
      securityContext: optional(`${at}.podSecurityContext`),
      ...holes(POD_FIELDS),
      ...spread,
    },
  };
  return {
    ...object,
    spec: {
      ...spec,
      ...('replicas' in spec && { replicas: scalar(`${at}.${count} | int`) }),
      template,
    },
  };
}

/** The watcher's pod follows the values of the operator whose image it runs. */
export function watcherWithValues(source: KubeObject, workloads: Workload[]): KubeObject {
  const { spec, metadata, pod, container, variables } = partsOf(source);
  const repositoryOf = (image: unknown): string => String(image).replace(/:[^:]*$/, '');
  const lender = workloads.find(
    ({ object }) => repositoryOf(partsOf(object).container.image) === repositoryOf(container.image),
  );
  const { at, chart } = lender as Workload;
  const namespaces = scalar(`join "," $.Values.watchNamespaces | default "${ALL_NAMESPACES}" | quote`);
  const filled = {
    ...container,
    image: scalar(`include "${chart}.image" (list $ ${at}) | quote`),
    imagePullPolicy: scalar(`${at}.image.pullPolicy | quote`),
    env: variables.map(({ name, value }) => ({ name, value: name === NAMESPACES_VARIABLE ? namespaces : value })),
  };
  const placement = ['imagePullSecrets', 'nodeSelector', 'tolerations', 'affinity'].map((key) => [
    key,
    optional(`${at}.${key}`),
  ]);
  const template = { metadata, spec: { ...pod, ...Object.fromEntries(placement), containers: [filled] } };
  return { ...source, spec: { ...spec, template } };
}

export const accountAnnotations = (workload: Workload): Record<string, string> => ({
  ...entriesOf(workload.chart, `${workload.at}.serviceAccount.annotations`),
  [RELEASE_ANNOTATION]: workload.object.kind,
});
