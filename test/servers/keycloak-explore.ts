// Explores a realm or a client against one real Keycloak.
import Admin from '@keycloak/keycloak-admin-client';
import { defineOperator } from 'stillpoint';
import { exploreFunction } from 'stillpoint/testing';
import { client } from '../../functions/keycloak/realms/client.ts';
import { realm } from '../../functions/keycloak/realms/realm.ts';
import { server } from '../../functions/keycloak/server.ts';

const SUBJECTS = {
  KeycloakRealm: {
    fn: realm,
    key: 'realm',
    spec: { realm: 'explored', deletionPolicy: 'Delete', settings: { rememberMe: true } },
    read: (admin, { realm }) => admin.realms.findOne({ realm }),
  },
  KeycloakClient: {
    fn: client,
    key: 'clientId',
    spec: { realm: 'shop', clientId: 'explored', redirectUris: ['https://a.example.com/*'] },
    read: async (admin, { realm, clientId }) =>
      (await admin.realms.findOne({ realm })) && (await admin.clients.find({ realm, clientId }))[0],
  },
};

/** The operator's notes tell how it came about, and so do the times. */
const HISTORY = ['stillpoint.dev/applied', 'stillpoint.dev/earlier', 'client.secret.creation.time'];

/** Keycloak lists a set in any order, and a text that was emptied is as good as none. */
function comparable(key: string, value: unknown) {
  if (HISTORY.includes(key) || value === '') return undefined;
  return Array.isArray(value) ? value.toSorted() : value;
}

/** @param account The values of the operator's Secret. The realm `shop` must exist. */
export async function exploreAgainst(baseUrl: string, account, kind: keyof typeof SUBJECTS, options) {
  const { fn, key, spec, read } = SUBJECTS[kind];
  // Cases run side by side as if each had its own server, so each gets its own names in this one.
  const apart = ({ metadata, spec }) => ({ ...spec, [key]: `${metadata.namespace}-${spec[key]}`.slice(0, 255) });
  const keptApart = (hook) => (context) =>
    hook({ ...context, parent: { ...context.parent, spec: apart(context.parent) } });
  const subject = Object.defineProperties({}, Object.getOwnPropertyDescriptors(fn));
  Object.assign(subject, { effect: keptApart(fn.effect), finalize: keptApart(fn.finalize) });
  const functions = [server, realm, client].map((one) => (one === fn ? subject : one));

  const resource = (kind, name, spec) => ({ apiVersion: fn.resource.apiVersion, kind, metadata: { name }, spec });
  const secret = { name: 'account', key: 'client-id' };
  const database = { host: 'postgres', usernameSecret: secret, passwordSecret: secret };
  const objects = [
    { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'account' }, stringData: account },
    resource('Keycloak', 'login', { database, operatorSecret: 'account' }),
  ];

  async function outside(parent) {
    const admin = new Admin({ baseUrl });
    const [clientId, clientSecret] = [account['client-id'], account['client-secret']];
    await admin.auth({ grantType: 'client_credentials', clientId, clientSecret });
    return JSON.parse(JSON.stringify((await read(admin, apart(parent))) ?? null, comparable));
  }

  const sample = resource(kind, 'explored', { keycloak: 'login', ...spec });
  // Nothing is there to adopt.
  const ignore = ['spec.adopt'];
  return exploreFunction(defineOperator({ name: 'keycloak', functions }), sample, {
    objects,
    outside,
    ignore,
    ...options,
  });
}
