// The KafkaCluster resource, and what the function may touch.
import type { Context, Parent, PodSpec } from 'stillpoint';
import { envVar, podSecurityContext, securityContext, volume, volumeMount } from 'stillpoint/schemas';
import * as z from 'zod';
import { GROUP, MANAGED, RESIZING } from './names.ts';
import { QUANTITY } from './quantity.ts';
import { VERSION } from './versions.ts';

/** How often topics and users are compared with Kafka, which sends no event when one is changed by hand. */
export const CHECK_FOR_DRIFT = '10m';

// A StatefulSet whose name passes 52 characters cannot label its pods, and ours adds "-controller".
const nameSchema = z
  .string()
  .max(41)
  .regex(/^[a-z][-a-z0-9]*$/);

export const clusterName = nameSchema.meta({
  description: 'A KafkaCluster in this namespace. It cannot change.',
  rules: [{ rule: 'self == oldSelf', message: 'cluster is immutable' }],
});

export const settings = z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])).default({});

export const authentication = z.enum(['Password', 'Certificate']);

const quantity = z.union([z.int().min(0), z.string().regex(QUANTITY)]);
const quantities = z.record(z.string(), z.union([z.number().min(0), z.string().regex(QUANTITY)]));
const strings = z.record(z.string(), z.string());

/** A part of a pod. The API server checks it when the StatefulSet is applied. */
const podPart = <Part>(): z.ZodType<Part> => z.looseObject({}) as z.ZodType as z.ZodType<Part>;
type ItemOf<Field extends keyof PodSpec> = Extract<PodSpec[Field], readonly unknown[]>[number];

const peers = z.array(podPart<object>()).optional();

/** For `stillpoint explore`: the cluster's record, or a claim's template, keeps a trace of an earlier value. */
const STICKY = { sticky: true };

const resources = (cpu: string, memory: string) =>
  z
    .object({ requests: quantities.optional(), limits: quantities.optional() })
    .default({ requests: { cpu }, limits: { memory } })
    .describe('Of each pod. The heap follows from the memory limit.');

const storage = (size: string) =>
  z
    .object({
      size: quantity.default(size).describe('Of each claim. It can grow, and cannot shrink.'),
      class: z.string().optional().describe("The StorageClass. Left out, the cluster's default. It cannot change."),
    })
    .prefault({})
    .meta(STICKY);

const template = z.object({
  labels: strings.optional(),
  annotations: strings.optional(),
  affinity: podPart<NonNullable<PodSpec['affinity']>>().optional(),
  topologySpreadConstraints: z.array(podPart<ItemOf<'topologySpreadConstraints'>>()).optional(),
  tolerations: z.array(podPart<ItemOf<'tolerations'>>()).optional(),
  nodeSelector: strings.optional(),
  priorityClassName: z.string().optional(),
  imagePullSecrets: z.array(z.object({ name: z.string() })).optional(),
  env: z.array(envVar).optional(),
  volumes: z.array(volume).optional(),
  volumeMounts: z.array(volumeMount).optional(),
  securityContext: podSecurityContext.optional().describe("Replaces the pod's."),
  containerSecurityContext: securityContext.optional().describe('Replaces that of each container.'),
});

const spec = z.object({
  replicas: z.int32().min(1).max(1000).default(3).describe('How many brokers there are.').meta(STICKY),
  version: z
    .string()
    .regex(VERSION)
    .optional()
    .describe('Of Kafka. Left out, the cluster keeps the one that it has.')
    .meta(STICKY),
  image: z
    .string()
    .min(1)
    .optional()
    .describe('Replaces apache/kafka:VERSION. It must have the same layout.')
    .meta(STICKY),
  metadataVersion: z
    .int32()
    .min(1)
    .optional()
    .describe("The level to raise metadata.version to, and no further. Left out, the newest of the pods' release."),
  clusterId: z
    .string()
    .regex(/^\w[\w-]{21}$/)
    .optional()
    .describe('Only for volumes that were formatted under another name or namespace.')
    .meta(STICKY),
  resources: resources('500m', '2Gi'),
  storage: storage('10Gi'),
  config: settings.describe('Kafka settings, by their names in server.properties.'),
  tls: z
    .object({
      secret: z.string().min(1).optional().describe('With tls.crt and tls.key, to show clients instead.'),
      clientCertificates: z.boolean().optional().describe('Whether clients can log in by certificate, on port 9096.'),
    })
    .optional()
    .describe('Clients log in on port 9094 by SCRAM over TLS, and ACLs hold. Left out, it is on unless plaintext is.')
    .meta(STICKY),
  plaintext: z
    .boolean()
    .optional()
    .describe(
      'Whether port 9092 lets anyone do anything. Left out, it does only in a cluster that began without tls before 0.3.0.',
    )
    .meta(STICKY),
  external: z
    .object({
      domain: z
        .string()
        .max(180)
        .regex(/^([a-z0-9]([-a-z0-9]*[a-z0-9])?\.)+[a-z]([-a-z0-9]*[a-z0-9])?$/)
        .describe('The brokers are NAME-0.DOMAIN and so on, and clients start from NAME-bootstrap.DOMAIN.'),
      port: z.int32().min(1).max(65535).default(9095),
      type: z.enum(['LoadBalancer', 'ClusterIP']).default('LoadBalancer').describe('Of the Services.'),
      authentication: authentication.optional().describe('How its clients log in. Left out, by password.'),
      annotations: strings.optional().describe('Of the Services.'),
      sourceRanges: z.array(z.string()).optional().describe('The CIDRs that the load balancers admit.'),
    })
    .optional()
    .describe('A listener like that of tls, for clients outside Kubernetes.'),
  metrics: z
    .object({
      agent: z
        .string()
        .regex(/^\/[\w./-]+$/)
        .describe("The path of the JMX exporter's Java agent."),
      image: z.string().min(1).optional().describe("Holds the agent, and `cp`. Left out, Kafka's container has it."),
      from: peers.describe('The peers that may read the metrics. Left out, the pods of this namespace.'),
    })
    .optional()
    .describe('If set, each pod serves Prometheus metrics on port 9404.'),
  readinessProbe: z
    .object({
      initialDelaySeconds: z.int32().min(0).optional(),
      periodSeconds: z.int32().min(1).optional(),
      timeoutSeconds: z.int32().min(1).optional(),
      failureThreshold: z.int32().min(1).optional(),
      successThreshold: z.int32().min(1).optional(),
    })
    .optional()
    .describe("The timing of the brokers' in-sync check."),
  rack: z
    .object({ topologyKey: z.string().min(1).describe('The node label whose value becomes broker.rack.') })
    .optional(),
  rebalance: z
    .object({
      throttle: quantity.optional().describe('The bytes a second that a broker may send or receive. Left out, 50Mi.'),
      batchSize: z.int32().min(1).max(1000).optional().describe('How many partitions move at a time. Left out, 10.'),
    })
    .optional()
    .describe('The pace at which partitions move between brokers.'),
  template: template.default({}).describe("Added to the brokers' pods."),
  controllers: z
    .object({
      replicas: z
        .literal([1, 3, 5])
        .default(3)
        .meta({
          description: 'How many controllers there are. It cannot change.',
          rules: [{ rule: 'self == oldSelf', message: 'controllers.replicas is immutable, as the quorum is static' }],
        }),
      resources: resources('100m', '1Gi'),
      storage: storage('5Gi'),
      template: template.default({}).describe("Added to the controllers' pods."),
    })
    .prefault({}),
  networkPolicy: z
    .object({
      from: peers.describe('The peers that may connect as clients. Left out, the pods of this namespace.'),
    })
    .optional()
    .describe('A NetworkPolicy closes the pods to all others. A cluster from before 0.3.0 needs this set to have it.'),
});

const status = z.object({
  bootstrapServers: z.string().describe('The address to give to clients.'),
  tlsBootstrapServers: z.string().optional(),
  certificateBootstrapServers: z.string().optional(),
  externalBootstrapServers: z.string().optional(),
  clusterId: z.string(),
  version: z.string().describe('The version that the pods run, or are being restarted into.'),
  replicas: z.int32().describe('How many broker pods exist.'),
  readyBrokers: z.int32().describe('How many brokers have caught up and serve.'),
  selector: z.string().describe("Selects the brokers' pods."),
  emptiesBrokers: z
    .boolean()
    .optional()
    .describe('In a cluster from before 0.3.0: no scale-down is left over from then, so a new one goes ahead.'),
  metadataVersion: z.int32().optional().describe('Its level. It is here once Kafka has been reached.'),
  survey: z
    .object({
      brokersInUse: z.int32().optional().describe('The brokers from this id up hold no partition.'),
      lagging: z.array(z.int32()).optional().describe('The brokers that have a replica out of sync.'),
      quorum: z
        .object({ leader: z.int32(), lagging: z.array(z.int32()) })
        .optional()
        .describe('The active controller, and those that are behind it.'),
      tooWide: z
        .object({ topic: z.string(), replicas: z.int32() })
        .optional()
        .describe('A topic with more replicas than the spec has brokers.'),
      askedAt: z.iso.datetime().optional().describe('It is here when the answers allow a restart, which cannot wait.'),
      refused: z.string().optional(),
      unreachable: z.string().optional(),
    })
    .describe('What Kafka said when it was last asked.'),
  rebalance: z
    .object({
      moving: z.int32().describe('The partitions of the present batch that are still being copied.'),
      remaining: z.int32().describe('The partitions that have yet to arrive, those included.'),
      waitingFor: z.string().optional().describe('What holds up the next batch.'),
      done: z.string().optional().describe('The last value of the rebalance annotation that was carried out.'),
    })
    .describe('The progress of moving partitions between brokers.'),
});

export const declaration = {
  resource: {
    group: GROUP,
    version: 'v1alpha1',
    kind: 'KafkaCluster',
    spec,
    status,
    columns: [
      { name: 'Brokers', jsonPath: '.spec.replicas' },
      { name: 'In-Sync', jsonPath: '.status.readyBrokers' },
      { name: 'Version', jsonPath: '.status.version' },
      { name: 'To-Move', jsonPath: '.status.rebalance.remaining', priority: 1 },
      { name: 'Bootstrap', jsonPath: '.status.bootstrapServers', priority: 1 },
    ],
    scale: {
      specReplicasPath: '.spec.replicas',
      statusReplicasPath: '.status.replicas',
      labelSelectorPath: '.status.selector',
    },
    nameSchema,
  },
  owns: [
    { apiVersion: 'apps/v1', kind: 'StatefulSet' },
    { apiVersion: 'v1', kind: 'Service' },
    { apiVersion: 'v1', kind: 'ConfigMap' },
    { apiVersion: 'v1', kind: 'Secret' },
    { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget' },
    { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy' },
  ],
  reads: [
    { apiVersion: 'v1', kind: 'Pod', labels: MANAGED, patch: true, delete: true },
    { apiVersion: 'v1', kind: 'PersistentVolumeClaim', labels: MANAGED, patch: true },
    // Nodes report every few minutes, which would keep the function from ever reaching zero.
    { apiVersion: 'v1', kind: 'Node', anywhere: true, watch: false },
    { apiVersion: 'v1', kind: 'Namespace', anywhere: true, watch: false },
    // The user's certificate, and what the pods mount. Watching for those would wake the function for every other.
    { apiVersion: 'v1', kind: 'Secret', watch: false },
    { apiVersion: 'v1', kind: 'ConfigMap', watch: RESIZING },
  ],
} as const;

export type KafkaCluster = Parent<typeof declaration.resource>;
export type ClusterStatus = NonNullable<KafkaCluster['status']>;
export type KafkaContext = Context<typeof declaration>;
