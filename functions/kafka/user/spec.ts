// The KafkaUser resource, and what the function may touch.
import type { EffectContext, Parent } from 'stillpoint';
import * as z from 'zod';
import type { Acl } from '../admin/admin.ts';
import { CLUSTER_READS } from '../admin/connect.ts';
import { GROUP } from '../model/names.ts';
import { authentication, clusterName } from '../model/spec.ts';

const rule = z
  .object({
    resource: z.enum(['Topic', 'Group', 'TransactionalId', 'Cluster']),
    name: z.string().min(1).max(249).optional().describe('`*` means all. The Cluster has none.'),
    pattern: z.enum(['Literal', 'Prefixed']).default('Literal'),
    operations: z
      .array(
        z.enum([
          'All',
          'Read',
          'Write',
          'Create',
          'Delete',
          'Alter',
          'Describe',
          'AlterConfigs',
          'DescribeConfigs',
          'IdempotentWrite',
          'ClusterAction',
        ]),
      )
      .min(1),
    permission: z.enum(['Allow', 'Deny']).default('Allow'),
  })
  .meta({
    rules: [{ rule: "has(self.name) != (self.resource == 'Cluster')", message: 'all but the Cluster need a name' }],
  });

/** `AlterConfigs` is `ALTER_CONFIGS` to Kafka. */
const constant = <Word>(word: string): Word => word.replace(/(?<=.)[A-Z]/g, '_$&').toUpperCase() as Word;

export const aclsOf = ({
  resource,
  name = 'kafka-cluster',
  pattern,
  operations,
  permission,
}: z.infer<typeof rule>): Acl[] =>
  operations.map((operation) => ({
    resource: constant(resource),
    name,
    pattern: constant(pattern),
    operation: constant(operation),
    permission: constant(permission),
  }));

const byCertificate = (spec: string): string =>
  `(has(${spec}.authentication) && ${spec}.authentication == 'Certificate')`;

export const declaration = {
  resource: {
    group: GROUP,
    version: 'v1alpha1',
    kind: 'KafkaUser',
    spec: z.object({
      cluster: clusterName,
      authentication: authentication
        .optional()
        .describe('How the user logs in. Left out, by password. It cannot change.'),
      acls: z.array(rule).max(500).default([]).describe('All that the user may do. Other ACLs of theirs are removed.'),
      adopt: z
        .boolean()
        .optional()
        .describe('Whether a login that exists already is taken over, and given these credentials.'),
      deletionPolicy: z
        .enum(['Retain', 'Delete'])
        .optional()
        .describe('Whether the login goes with this. Left out, it does unless it was adopted.'),
    }),
    rules: [
      { rule: `${byCertificate('self')} == ${byCertificate('oldSelf')}`, message: 'authentication is immutable' },
    ],
    status: z.object({
      secret: z.string().describe('Holds `username` and `password`, or else `tls.crt`, `tls.key` and `keystore.pem`.'),
      adopted: z.boolean().optional().describe('The login was there before this resource.'),
    }),
    columns: [
      { name: 'Cluster', jsonPath: '.spec.cluster' },
      { name: 'Secret', jsonPath: '.status.secret' },
    ],
    nameSchema: z.string().max(200),
  },
  owns: [{ apiVersion: 'v1', kind: 'Secret' }],
  reads: CLUSTER_READS,
} as const;

export type KafkaUser = Parent<typeof declaration.resource>;
export type UserContext = EffectContext<typeof declaration>;
