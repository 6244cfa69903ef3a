import { defineFunction, PermanentError } from 'stillpoint';
import * as z from 'zod';
import { randomSecret } from '../secrets.ts';
import { secretName } from '../spec.ts';
import { type Admin, unlessNotFound, withAdmin } from './admin.ts';
import { claim, converge, type Remote, release, report } from './lifecycle.ts';
import * as common from './spec.ts';

type Client = NonNullable<Awaited<ReturnType<Admin['clients']['findOne']>>>;

const spec = common.spec.extend({
  clientId: z
    .string()
    .min(1)
    .max(255)
    .meta({ rules: [common.IMMUTABLE] }),
  public: z.boolean().default(false).describe('It has no secret, like an application in a browser.'),
  serviceAccount: z.boolean().default(false).describe('It may get tokens for itself, with its secret.'),
  redirectUris: z.array(z.string()).default([]).describe('With any, users may sign in to it.'),
  webOrigins: z.array(z.string()).default([]),
  secretName: secretName.optional().describe('The Secret to make. Left out, NAME-client.'),
  settings: common.settingsWithout(
    ...['id', 'clientId', 'secret', 'publicClient', 'serviceAccountsEnabled', 'redirectUris', 'webOrigins'],
  ),
  deletionPolicy: common.deletionPolicy.default('Delete').describe('With Retain, the client and its Secret stay.'),
});

type Spec = z.output<typeof spec>;

const remoteClient = ({ clients }: Admin, { realm, clientId }: Spec): Remote<Client> => ({
  // Its ID is in its Secret, and so would be masked in a message.
  title: 'The client',
  // For a blank ID, Keycloak lists them all.
  read: async () =>
    (await clients.find({ realm, clientId }).catch(unlessNotFound))?.find((one) => one.clientId === clientId),
  create: (desired) => clients.create({ ...desired, realm }),
  update: (whole) => clients.update({ realm, id: String(whole.id) }, whole),
  delete: ({ id }) => clients.del({ realm, id: String(id) }),
});

const fieldsOf = (spec: Spec): Client => ({
  enabled: true,
  standardFlowEnabled: spec.redirectUris.length > 0,
  directAccessGrantsEnabled: false,
  ...spec.settings,
  clientId: spec.clientId,
  publicClient: spec.public,
  serviceAccountsEnabled: spec.serviceAccount,
  redirectUris: spec.redirectUris,
  webOrigins: spec.webOrigins,
});

export const client = defineFunction({
  name: 'keycloak-client',
  resource: {
    group: common.group,
    version: common.version,
    kind: 'KeycloakClient',
    spec,
    status: common.status,
    rules: [{ rule: '!self.public || !self.serviceAccount', message: 'a public client has no service account' }],
    columns: [
      { name: 'Realm', jsonPath: '.spec.realm' },
      { name: 'Client', jsonPath: '.spec.clientId' },
    ],
  },
  owns: [{ apiVersion: 'v1', kind: 'Secret' }],
  reads: common.reads,
  effect: (context) =>
    withAdmin(context, async (admin, keycloak) => {
      const { metadata, spec, status } = context.parent;
      if (!(await admin.realms.findOne({ realm: spec.realm }))) {
        // Looked up so that the resource which makes the realm wakes this one.
        await context.list('KeycloakRealm');
        throw new Error(`Realm ${spec.realm} does not exist.`);
      }
      const remote = remoteClient(admin, spec);
      const live = await claim(context, remote);
      if (spec.public) return converge(context, { keycloak, remote, live }, fieldsOf(spec));

      // A client that is taken over keeps its secret. After that, deleting the Secret makes a new one.
      const inherited = status?.id ? undefined : live?.secret;
      const { 'client-id': storedId, 'client-secret': secret } = await context.once(
        spec.secretName ?? `${metadata.name}-client`,
        () => ({ 'client-id': spec.clientId, 'client-secret': inherited ?? randomSecret() }),
        { retain: spec.deletionPolicy === 'Retain', ifLost: 'regenerate' },
      );
      // An earlier resource of this name may have left it.
      if (storedId !== spec.clientId)
        throw new PermanentError('Its Secret is for another client. Delete that, or set spec.secretName.');
      return converge(context, { keycloak, remote, live }, { ...fieldsOf(spec), secret });
    }),
  reconcile: report,
  finalize: (context) => release(context, (admin) => remoteClient(admin, context.parent.spec)),
});
