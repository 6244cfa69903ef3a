// KafkaUser. Its name in Kafka is that of the resource, and its cluster is in its namespace, so no two mean one user.
import { randomBytes } from 'node:crypto';
import { type Context, defineFunction, type Parent, PermanentError } from 'stillpoint';
import * as z from 'zod';
import type { Acl, Admin } from './admin/admin.ts';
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

/** On the Secret: the cluster whose login it is for. Those from before 0.3.0 lack it. */
const CLUSTER_LABEL = `${GROUP}/cluster`;

const declaration = {
  resource: {
    group: GROUP,
    version: 'v1alpha1',
    kind: 'KafkaUser',
    spec: z.object({
      cluster: clusterName,
      acls: z.array(rule).max(500).default([]).describe('All that the user may do. Other ACLs of theirs are removed.'),
      adopt: z
        .boolean()
        .optional()
        .describe('Whether a login that exists already is taken over, and given this password.'),
      deletionPolicy: z
        .enum(['Retain', 'Delete'])
        .optional()
        .describe('Whether the login goes with this. Left out, it does unless it was adopted.'),
    }),
    status: z.object({
      secret: z.string().describe('Holds `username` and `password`.'),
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

type KafkaUser = Parent<typeof declaration.resource>;

/** The Secret is made once the login is known to be free, and before it is set. So it is proof after a crash or a restore. */
async function hasLogin({ parent: { metadata, spec, status }, get }: Context<typeof declaration>): Promise<boolean> {
  if (status?.secret) return true;
  const secret = await get('Secret', secretOf(metadata.name));
  return !!secret && (secret.metadata.labels?.[CLUSTER_LABEL] ?? spec.cluster) === spec.cluster;
}

/** Without a status, only the spec tells. */
const wasAdopted = ({ spec, status }: KafkaUser): boolean => !!(status?.secret ? status.adopted : spec.adopt);

const isRetained = ({ spec }: KafkaUser, isAdopted: boolean): boolean =>
  spec.deletionPolicy ? spec.deletionPolicy === 'Retain' : isAdopted;

export const user = defineFunction({
  name: 'kafka-user',
  ...declaration,

  async effect(context) {
    const { parent, once, emit } = context;
    const { name } = parent.metadata;
    const secret = secretOf(name);
    const isAdopted = (await hasLogin(context))
      ? wasAdopted(parent)
      : await inCluster(context, (admin) => claimLogin(admin, parent));
    const generate = () => ({ username: name, password: randomBytes(24).toString('hex') });
    // The Secret shares the login's fate, and deleting it is how a password is changed.
    const { password } = await once(secret, generate, {
      labels: { [CLUSTER_LABEL]: parent.spec.cluster },
      retain: isRetained(parent, isAdopted),
      ifLost: 'regenerate',
    });
    await inCluster(context, async (admin, { spec, status }) => {
      // The status goes by the defaults, and by the last accepted spec while a change is refused.
      if (!spec.tls && !status?.tlsBootstrapServers)
        throw new PermanentError(`KafkaCluster ${parent.spec.cluster} has no spec.tls, so nobody logs in to it.`);
      if (await admin.setAcls(name, parent.spec.acls.flatMap(aclsOf)))
        await emit({ reason: 'AclsChanged', message: 'Made the ACLs match the spec.' });
      // Kafka is sent only a hash, and would let anyone in by it.
      if (!password) throw new PermanentError(`Secret ${secret} has an empty password. Set one.`);
      // Kafka cannot say whether a password is the right one, so it is set each time.
      await admin.setPassword(name, password);
    });
    return { status: { secret, adopted: isAdopted || undefined }, requeueAfter: CHECK_FOR_DRIFT };
  },

  reconcile: () => ({ children: [] }),

  async finalize(context) {
    const { parent, emit } = context;
    const { name } = parent.metadata;
    const warn = (reason: string, message: string) => emit({ type: 'Warning', reason, message });
    if (!(await clusterOf(context))) return warn('ClusterGone', `User ${name} stays on the cluster's volumes.`);
    if (isRetained(parent, wasAdopted(parent)) || !(await hasLogin(context)))
      return warn('LoginMayStay', `If Kafka has a login or ACLs for ${name}, they stay.`);
    await inCluster(context, async (admin) => {
      await admin.deletePassword(name);
      await admin.setAcls(name, []);
    });
  },
});

/** Throws unless the login is free or may be taken over, and says whether it exists. */
async function claimLogin(admin: Admin, { metadata: { name }, spec }: KafkaUser): Promise<boolean> {
  const exists = (await admin.hasPassword(name)) || (await admin.aclsBeyond(name, [])).length > 0;
  if (!exists) return false;
  if (!spec.adopt)
    throw new PermanentError(
      `Kafka already has a user ${name}. Use another name, or set spec.adopt: true. ` +
        `That gives the user the password in Secret ${secretOf(name)}, which is made if it is missing.`,
      { reason: 'UserExists' },
    );
  const unlisted = await admin.aclsBeyond(name, spec.acls.flatMap(aclsOf));
  if (unlisted.length === 0) return true;
  const message = `The user exists, and has ACLs that spec.acls lacks. Add them: ${unlisted.join(', ')}.`;
  throw new PermanentError(message, { reason: 'UnlistedAcls' });
}
