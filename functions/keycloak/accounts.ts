// The accounts that a new database begins with. It outlives the resource, so their Secrets do too.
import type { Context, Live } from 'stillpoint';
import { adminSecretName, labelsOf, operatorSecretName } from './names.ts';
import { randomSecret } from './secrets.ts';
import type { Keycloak, resource } from './spec.ts';

/** A label with the uid of the resource for which a Secret was first made. */
const MADE_FOR = 'keycloak.stillpoint.dev/made-for';

type Once = Context<{ resource: typeof resource; owns: [{ apiVersion: 'v1'; kind: 'Secret' }] }>['once'];

export interface Accounts {
  admin: Live<'Secret'> | undefined;
  operator: Live<'Secret'> | undefined;
}

export const areInherited = ({ metadata }: Keycloak, { admin, operator }: Accounts): boolean =>
  [admin, operator].some((secret) => secret && secret.metadata.labels?.[MADE_FOR] !== metadata.uid);

export async function keepAccounts(keycloak: Keycloak, { admin, operator }: Accounts, once: Once): Promise<void> {
  const kept = (secret: Live<'Secret'> | undefined) => {
    const uid = secret ? secret.metadata.labels?.[MADE_FOR] : keycloak.metadata.uid;
    return { retain: true, labels: { ...labelsOf(keycloak), ...(uid && { [MADE_FOR]: uid }) } };
  };
  await once(adminSecretName(keycloak), () => ({ username: 'temp-admin', password: randomSecret() }), {
    ...kept(admin),
    // The first administrator is meant to be removed, and its Secret may go with it.
    ifLost: 'regenerate',
  });
  await once(
    operatorSecretName(keycloak),
    () => ({ 'client-id': 'stillpoint-operator', 'client-secret': randomSecret() }),
    kept(operator),
  );
}
