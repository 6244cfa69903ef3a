// KafkaUser. Its name in Kafka is that of the resource, and its cluster is in its namespace, so no two mean one user.
import { randomBytes } from 'node:crypto';
import { defineFunction, PermanentError } from 'stillpoint';
import * as z from 'zod';
import type { Acl } from './admin/admin.ts';
import { CLUSTER_READS, clusterOf, inCluster } from './admin/connect.ts';
import { GROUP } from './names.ts';
import { CHECK_FOR_DRIFT, clusterName } from './spec.ts';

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

const aclsOf = ({ resource, name = 'kafka-cluster', pattern, operations, permission }: z.infer<typeof rule>): Acl[] =>
  operations.map((operation) => ({
    resource: constant(resource),
    name,
    pattern: constant(pattern),
    operation: constant(operation),
    permission: constant(permission),
  }));

const secretOf = (user: string): string => `${user}-kafka-user`;

export const user = defineFunction({
  name: 'kafka-user',
  resource: {
    group: GROUP,
    version: 'v1alpha1',
    kind: 'KafkaUser',
    spec: z.object({
      cluster: clusterName,
      acls: z.array(rule).max(500).default([]).describe('All that the user may do. Other ACLs of theirs are removed.'),
    }),
    status: z.object({ secret: z.string().describe('Holds `username` and `password`.') }),
    columns: [
      { name: 'Cluster', jsonPath: '.spec.cluster' },
      { name: 'Secret', jsonPath: '.status.secret' },
    ],
    nameSchema: z.string().max(200),
  },
  owns: [{ apiVersion: 'v1', kind: 'Secret' }],
  reads: CLUSTER_READS,

  async effect(context) {
    const { parent, once, emit } = context;
    const { name } = parent.metadata;
    const secret = secretOf(name);
    const generate = () => ({ username: name, password: randomBytes(24).toString('hex') });
    // The login goes with the resource, and deleting the Secret is how a password is changed.
    const { password } = await once(secret, generate, { retain: false, ifLost: 'regenerate' });
    const cluster = await clusterOf(context);
    if (cluster && !cluster.hasTls)
      throw new PermanentError(`KafkaCluster ${parent.spec.cluster} has no spec.tls, so nobody logs in to it.`);
    await inCluster(context, async (admin) => {
      if (await admin.setAcls(name, parent.spec.acls.flatMap(aclsOf)))
        await emit({ reason: 'AclsChanged', message: 'Made the ACLs match the spec.' });
      // Kafka is sent only a hash, and would let anyone in by it.
      if (!password) throw new PermanentError(`Secret ${secret} has an empty password. Set one, or delete the Secret.`);
      // Kafka cannot say whether a password is the right one, so it is set each time.
      await admin.setPassword(name, password);
    });
    return { status: { secret }, requeueAfter: CHECK_FOR_DRIFT };
  },

  reconcile: () => ({ children: [] }),

  async finalize(context) {
    const { parent, get, emit } = context;
    const { name } = parent.metadata;
    const warn = (reason: string, message: string) => emit({ type: 'Warning', reason, message });
    if (!(await clusterOf(context))) return warn('ClusterGone', `User ${name} stays on the cluster's volumes.`);
    const leave = () => warn('LoginMayStay', `If Kafka has a login or ACLs for ${name}, they stay.`);
    // A resource that never had its Secret has set nothing, so a login of this name is someone else's.
    if (!parent.status?.secret && !(await get('Secret', secretOf(name)))) return leave();
    await inCluster(context, async (admin) => {
      await admin.deletePassword(name);
      await admin.setAcls(name, []);
    }).catch((error: unknown) => {
      // A user who never got a login does not wait for a cluster that may never start. A restored one looks the same.
      if (parent.status?.secret) throw error;
      return leave();
    });
  },
});
