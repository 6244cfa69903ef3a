// The KafkaTopic resource, and what the function may touch.
import type { EffectContext, Parent } from 'stillpoint';
import * as z from 'zod';
import { CLUSTER_READS } from '../admin/connect.ts';
import { GROUP } from '../model/names.ts';
import { clusterName, settings } from '../model/spec.ts';

export const CLAIM_LABELS = { [`${GROUP}/claim`]: 'topic' };

export const declaration = {
  resource: {
    group: GROUP,
    version: 'v1alpha1',
    kind: 'KafkaTopic',
    spec: z.object({
      cluster: clusterName,
      topicName: z
        .string()
        .max(249)
        .regex(/^_?[A-Za-z0-9.-][\w.-]*$/)
        .optional()
        .describe("Left out, the resource's name. It cannot change, nor start with two underscores as Kafka's own do."),
      partitions: z
        .int32()
        .min(1)
        .optional()
        .meta({
          description: "Left out, the cluster's default. It can only grow.",
          rules: [{ rule: 'self >= oldSelf', message: 'a topic cannot have fewer partitions' }],
        }),
      replicas: z
        .int32()
        .min(1)
        .max(1000)
        .optional()
        .describe('Of each partition. Left out, one on each broker and up to three, also as the cluster grows.'),
      config: settings.describe("The topic's settings. Others are removed."),
      deletionPolicy: z.enum(['Retain', 'Delete']).default('Retain').describe('Whether the topic goes with this.'),
      adopt: z.boolean().optional().describe('Whether a topic that was made elsewhere may be changed and deleted.'),
    }),
    rules: [
      {
        rule: 'has(self.topicName) ? has(oldSelf.topicName) && self.topicName == oldSelf.topicName : !has(oldSelf.topicName)',
        message: 'topicName is immutable',
      },
      { rule: '!has(oldSelf.partitions) || has(self.partitions)', message: 'partitions cannot be unset' },
    ],
    status: z.object({
      topicId: z.string().describe('It is here if this resource made or adopted the topic.'),
      creating: z.boolean().optional().describe('The name was free, and the topic is about to be made.'),
      followsCluster: z
        .boolean()
        .optional()
        .describe('Whether it gains replicas as the cluster grows. One that had too few already does not.'),
      partitions: z.int32(),
      replicas: z.int32().optional().describe('How many each partition is to have, while some have not.'),
      moving: z.int32().describe('How many partitions have yet to get those.'),
    }),
    columns: [
      { name: 'Cluster', jsonPath: '.spec.cluster' },
      { name: 'Partitions', jsonPath: '.status.partitions' },
    ],
  },
  owns: [{ apiVersion: 'v1', kind: 'ConfigMap' }],
  reads: [
    ...CLUSTER_READS,
    { apiVersion: `${GROUP}/v1alpha1`, kind: 'KafkaTopic' },
    { apiVersion: 'v1', kind: 'ConfigMap', labels: CLAIM_LABELS, delete: true },
  ],
} as const;

export type KafkaTopic = Parent<typeof declaration.resource>;
export type TopicContext = EffectContext<typeof declaration>;

export const nameOf = ({ metadata, spec }: KafkaTopic): string => spec.topicName ?? metadata.name;
