import { defineFunction } from 'stillpoint';
import { randomSecret } from '../secrets.ts';
import { type Admin, NotNow, refusal, unlessNotFound } from './admin.ts';
import { type Client, type ClientSpec, resource } from './client-spec.ts';
import { claim, converge, isHeldBy, type Remote, release, report, whenPossible } from './lifecycle.ts';
import { goesWithResource, ORIGIN, type Origin, originOf, refuseStoredDefaults } from './origin.ts';
import { reads } from './spec.ts';

const remoteClient = ({ clients }: Admin, { realm, clientId }: ClientSpec): Remote<Client> => ({
  // Its ID is in its Secret, and so would be masked in a message.
  title: 'The client',
  initial: {
    enabled: true,
    fullScopeAllowed: true,
    protocol: 'openid-connect',
    clientAuthenticatorType: 'client-secret',
  },
  // For a blank ID, Keycloak lists them all.
  read: async () =>
    (await clients.find({ realm, clientId }).catch(unlessNotFound))?.find((one) => one.clientId === clientId),
  create: (desired) => clients.create({ enabled: true, ...desired, realm }),
  update: (whole) => clients.update({ realm, id: String(whole.id) }, whole),
  delete: ({ id }) => clients.del({ realm, id: String(id) }),
});

/** A client of our own making lets nobody in, except as its resource says. */
const CLOSED: Client = {
  publicClient: false,
  serviceAccountsEnabled: false,
  standardFlowEnabled: false,
  directAccessGrantsEnabled: false,
  redirectUris: [],
  webOrigins: [],
};

function fieldsOf(spec: ClientSpec, origin: Origin): Client {
  const { redirectUris, webOrigins } = spec;
  const given = {
    standardFlowEnabled: redirectUris && redirectUris.length > 0,
    ...spec.settings,
    publicClient: spec.public,
    serviceAccountsEnabled: spec.serviceAccount,
    redirectUris,
    webOrigins,
  };
  return {
    ...(origin === 'created' && CLOSED),
    ...Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined)),
  };
}

export const client = defineFunction({
  name: 'keycloak-client',
  resource,
  owns: [{ apiVersion: 'v1', kind: 'Secret' }],
  reads,
  effect: (context) =>
    whenPossible(context, async (admin, keycloak) => {
      const { parent } = context;
      const { metadata, spec, status } = parent;
      if (!(await admin.realms.findOne({ realm: spec.realm }))) {
        // Looked up so that the resource which makes the realm wakes this one.
        await context.list('KeycloakRealm');
        throw new NotNow(`Realm ${spec.realm} does not exist.`);
      }
      const remote = remoteClient(admin, spec);
      const live = await claim(context, remote);
      const isAdopting = live && !isHeldBy(parent, live);
      if (isAdopting) refuseStoredDefaults(spec, live);
      const origin = originOf(parent, live);
      const fields = fieldsOf(spec, origin);
      const target = { keycloak, remote, live, notes: { [ORIGIN]: origin } };
      if (fields.publicClient ?? live?.publicClient)
        return converge(context, target, fields, { clientId: spec.clientId });

      // A client that is taken over keeps its secret. After that, deleting the Secret makes a new one.
      const inherited = isAdopting || !status?.id ? live?.secret : undefined;
      const { 'client-id': storedId, 'client-secret': secret } = await context.once(
        spec.secretName ?? `${metadata.name}-client`,
        () => ({ 'client-id': spec.clientId, 'client-secret': inherited ?? randomSecret() }),
        { retain: !goesWithResource(spec, origin), ifLost: 'regenerate' },
      );
      // An earlier resource of this name may have left it.
      if (storedId !== spec.clientId || (isAdopting && inherited && secret !== inherited))
        throw refusal("Its Secret holds another client's values. Set spec.secretName to a new name.", 'Refused');
      return converge(context, target, fields, { clientId: spec.clientId, secret });
    }),
  reconcile: report,
  finalize(context) {
    const { parent, emit } = context;
    return release(
      context,
      (admin) => remoteClient(admin, parent.spec),
      (live) => {
        const origin = originOf(parent, live);
        const message = 'The client stays in Keycloak. It may have been adopted, and Delete may be a stored default.';
        if (origin === 'unknown') emit({ type: 'Warning', reason: 'LeftBehind', message });
        return goesWithResource(parent.spec, origin);
      },
    );
  },
});
