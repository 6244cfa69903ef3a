// The user's Secrets and ConfigMaps, without which no pod could start.
import { randomBytes } from 'node:crypto';
import type { Live } from 'stillpoint';
import { adminSecretName, operatorSecretName } from './names.ts';
import { isSecretKey, optionsOf } from './options.ts';
import type { Keycloak, SecretKey } from './spec.ts';

export const randomSecret = (): string => randomBytes(24).toString('base64url');

export const textIn = (secret: Pick<Live<'Secret'>, 'data'> | undefined, key: string): string | undefined =>
  secret?.data && Object.hasOwn(secret.data, key)
    ? Buffer.from(secret.data[key] ?? '', 'base64').toString()
    : undefined;

type Kind = 'Secret' | 'ConfigMap';
type Holder = Pick<Live<'ConfigMap'>, 'data' | 'binaryData'>;

export interface Inputs {
  /** One line for each object or key that is not there. */
  missing: string[];
  text(key: SecretKey): string | undefined;
}

function neededBy(keycloak: Keycloak): { kind: Kind; name: string; key: string }[] {
  const { tlsSecret, truststores = [] } = keycloak.spec;
  const generated = [adminSecretName(keycloak), operatorSecretName(keycloak)];
  const secretKeys = [
    ...[...optionsOf(keycloak).values()].filter(isSecretKey).filter(({ name }) => !generated.includes(name)),
    ...(tlsSecret ? ['tls.crt', 'tls.key'].map((key) => ({ name: tlsSecret, key })) : []),
  ];
  return [...secretKeys.map((key) => ({ kind: 'Secret' as const, ...key })), ...truststores];
}

export async function readInputs(
  keycloak: Keycloak,
  get: (kind: Kind, name: string) => Promise<Holder | undefined>,
): Promise<Inputs> {
  const found = await Promise.all(
    neededBy(keycloak).map(async (needed) => ({ ...needed, object: await get(needed.kind, needed.name) })),
  );
  const missing = found.flatMap(({ kind, name, key, object }) => {
    if (!object) return `${kind} ${name} does not exist`;
    return Object.hasOwn({ ...object.data, ...object.binaryData }, key) ? [] : `${kind} ${name} has no key ${key}`;
  });
  return {
    missing: [...new Set(missing)],
    text: ({ name, key }) => textIn(found.find((one) => one.kind === 'Secret' && one.name === name)?.object, key),
  };
}
