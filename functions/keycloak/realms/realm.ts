import { defineFunction } from 'stillpoint';
import type { Admin } from './admin.ts';
import { claim, converge, type Remote, release, report, whenPossible } from './lifecycle.ts';
import { deletionPolicy, group, reads, settingsWithout, spec, status, version } from './spec.ts';

type Realm = NonNullable<Awaited<ReturnType<Admin['realms']['findOne']>>>;

const remoteRealm = ({ realms }: Admin, realm: string): Remote<Realm> => ({
  title: `Realm ${realm}`,
  read: async () => (await realms.findOne({ realm })) ?? undefined,
  // Given more, a create would import users and roles, which no update keeps up. And what it was given would pass for
  // the earlier value, to which a field goes back when it is removed.
  create: ({ attributes = {} }) => {
    const notes = Object.entries(attributes).filter(([key]) => key.startsWith('stillpoint.dev/'));
    return realms.create({ realm, enabled: true, attributes: Object.fromEntries(notes) });
  },
  // An entry of a realm's map goes by being left out.
  update: (whole) => realms.update({ realm }, JSON.parse(JSON.stringify(whole, (_key, value) => value ?? undefined))),
  delete: () => realms.del({ realm }),
});

export const realm = defineFunction({
  name: 'keycloak-realm',
  resource: {
    group,
    version,
    kind: 'KeycloakRealm',
    spec: spec.extend({
      settings: settingsWithout('id', 'realm').meta({
        examples: [
          { registrationAllowed: true, displayName: 'Shop' },
          { accessTokenLifespan: 60, enabled: false },
        ],
      }),
      deletionPolicy: deletionPolicy.default('Retain').describe('With Delete, the realm and its users go too.'),
    }),
    status,
    columns: [{ name: 'Issuer', jsonPath: '.status.issuer' }],
  },
  reads,
  effect: (context) =>
    whenPossible(context, async (admin, keycloak) => {
      const { realm, settings } = context.parent.spec;
      const remote = remoteRealm(admin, realm);
      const live = await claim(context, remote);
      return converge(context, { keycloak, remote, live }, settings);
    }),
  reconcile: report,
  finalize(context) {
    const { realm, deletionPolicy } = context.parent.spec;
    return release(
      context,
      (admin) => remoteRealm(admin, realm),
      () => deletionPolicy === 'Delete',
    );
  },
});
