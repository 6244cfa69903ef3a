// KafkaUser. Its name in Kafka follows from the resource's, and its cluster is in its namespace, so no two mean one user.
import { defineFunction, PermanentError } from 'stillpoint';
import type { Admin } from '../admin/admin.ts';
import { clusterOf, inCluster } from '../admin/connect.ts';
import { CLUSTER, GROUP } from '../model/names.ts';
import { CHECK_FOR_DRIFT } from '../model/spec.ts';
import { type Login, loginOf } from './logins.ts';
import { aclsOf, declaration, type KafkaUser, type UserContext } from './spec.ts';

/** On the Secret: whether the login was there before the resource. */
const ADOPTED = `${GROUP}/adopted`;

interface Claim {
  isAdopted: boolean;
}

/**
 * The Secret is made once the login is known to be free, and before it is set. So it is proof after a crash or a
 * restore. One from before 0.3.0 has no labels. One that the user has made is not found until it has been adopted.
 */
async function findClaim(
  { parent: { spec, status }, get }: Pick<UserContext, 'parent' | 'get'>,
  login: Login,
): Promise<Claim | undefined> {
  if (status?.secret) return { isAdopted: !!status.adopted };
  const secret = await get('Secret', login.secret);
  const { [CLUSTER]: cluster = spec.cluster, [ADOPTED]: adopted = String(spec.adopt) } = secret?.metadata.labels ?? {};
  return secret && cluster === spec.cluster ? { isAdopted: adopted === 'true' } : undefined;
}

/** Throws unless the login is free or may be taken over. */
async function claim(admin: Admin, { spec }: KafkaUser, { principal, published, exists }: Login): Promise<Claim> {
  if (!(await exists(admin)) && (await admin.aclsBeyond(principal, [])).length === 0) return { isAdopted: false };
  if (!spec.adopt)
    throw new PermanentError(
      `Kafka already has a user ${principal}. Use another name, or set spec.adopt: true. ` +
        `That gives the user the credentials in Secret ${published}, which is made if it is missing.`,
      { reason: 'UserExists' },
    );
  const unlisted = await admin.aclsBeyond(principal, spec.acls.flatMap(aclsOf));
  if (unlisted.length === 0) return { isAdopted: true };
  const message = `The user exists, and has ACLs that spec.acls lacks. Add them: ${unlisted.join(', ')}.`;
  throw new PermanentError(message, { reason: 'UnlistedAcls' });
}

const isRetained = ({ spec }: KafkaUser, { isAdopted }: Claim): boolean =>
  spec.deletionPolicy ? spec.deletionPolicy === 'Retain' : isAdopted;

export const user = defineFunction({
  name: 'kafka-user',
  ...declaration,

  async effect(context) {
    const { parent, once, emit } = context;
    const login = loginOf(parent);
    const claimed =
      (await findClaim(context, login)) ?? (await inCluster(context, (admin) => claim(admin, parent, login)));
    const values = await once(login.secret, login.generate, {
      labels: { [CLUSTER]: parent.spec.cluster, [ADOPTED]: String(claimed.isAdopted) },
      retain: isRetained(parent, claimed),
      ifLost: 'regenerate',
    });
    const secrets = await inCluster(context, async (admin, cluster) => {
      // The status goes by the defaults, and by the last accepted spec while a change is refused.
      if (!cluster.spec.tls && !cluster.status?.tlsBootstrapServers)
        throw new PermanentError(`KafkaCluster ${parent.spec.cluster} has no spec.tls, so nobody logs in to it.`);
      if (await admin.setAcls(login.principal, parent.spec.acls.flatMap(aclsOf)))
        await emit({ reason: 'AclsChanged', message: 'Made the ACLs match the spec.' });
      return login.grant(admin, values, cluster, context);
    });
    const status = { secret: login.published, adopted: claimed.isAdopted || undefined };
    return { secrets, status, requeueAfter: CHECK_FOR_DRIFT };
  },

  reconcile: () => ({ children: [] }),

  async finalize(context) {
    const { parent, emit } = context;
    const login = loginOf(parent);
    const warn = (reason: string, message: string) => emit({ type: 'Warning', reason, message });
    if (!(await clusterOf(context)))
      return warn('ClusterGone', `User ${login.principal} stays on the cluster's volumes.`);
    const claimed = await findClaim(context, login);
    if (!claimed || isRetained(parent, claimed))
      return warn('LoginMayStay', `If Kafka has a login or ACLs for ${login.principal}, they stay.`);
    await inCluster(context, async (admin) => {
      await login.revoke(admin);
      await admin.setAcls(login.principal, []);
    });
  },
});
