// The server's options, and the environment variables that carry them.
import { type Container, PermanentError } from 'stillpoint';
import { hostnameOptions } from './hostname.ts';
import { adminSecretName, operatorSecretName, PORTS, TLS_PATH } from './names.ts';
import type { Keycloak, SecretKey } from './spec.ts';

type Value = string | number | boolean | SecretKey;
export type Options = ReadonlyMap<string, Value>;

const BIND_ADDRESS = 'cache-embedded-network-bind-address';

/** Options that the Services and probes depend on, or that have a field, with that field. */
const OWNED: Record<string, string | undefined> = {
  [BIND_ADDRESS]: undefined,
  'bootstrap-admin-password': undefined,
  'bootstrap-admin-username': undefined,
  'cache-embedded-network-bind-port': undefined,
  db: 'database.vendor',
  'db-password': 'database.passwordSecret',
  'db-schema': 'database.schema',
  'db-url': 'database.url',
  'db-url-database': 'database.name',
  'db-url-host': 'database.host',
  'db-url-port': 'database.port',
  'db-username': 'database.usernameSecret',
  'health-enabled': undefined,
  hostname: 'hostname',
  'http-enabled': 'tlsSecret',
  'http-management-health-enabled': undefined,
  'http-management-port': undefined,
  'http-management-relative-path': undefined,
  'http-management-scheme': undefined,
  'http-port': undefined,
  'https-certificate-file': 'tlsSecret',
  'https-certificate-key-file': 'tlsSecret',
  'https-port': undefined,
};

export function optionsOf(keycloak: Keycloak, keepsAnyHost = false): Options {
  const { database, tlsSecret, ingress, options, secretOptions } = keycloak.spec;
  refuseBadOptions(keycloak);
  const [admin, operator] = [adminSecretName(keycloak), operatorSecretName(keycloak)];
  const all: Record<string, Value | undefined> = {
    ...hostnameOptions(keycloak, keepsAnyHost),
    // Believed only behind an Ingress, since a client could otherwise forge its address.
    'proxy-headers': ingress && 'xforwarded',
    'bootstrap-admin-client-id': { name: operator, key: 'client-id' },
    'bootstrap-admin-client-secret': { name: operator, key: 'client-secret' },
    ...options,
    ...secretOptions,
    'bootstrap-admin-username': { name: admin, key: 'username' },
    'bootstrap-admin-password': { name: admin, key: 'password' },
    db: database.vendor,
    'db-url': database.url,
    'db-url-host': database.host,
    'db-url-port': database.port,
    'db-url-database': database.name,
    'db-schema': database.schema,
    'db-username': database.usernameSecret,
    'db-password': database.passwordSecret,
    'health-enabled': true,
    // Both would follow the main interface, where a path or client certificates would break the probes.
    'http-management-relative-path': '/',
    'http-management-scheme': 'http',
    'http-management-port': PORTS.management,
    ...(tlsSecret
      ? {
          'https-port': PORTS.https,
          'https-certificate-file': `${TLS_PATH}/tls.crt`,
          'https-certificate-key-file': `${TLS_PATH}/tls.key`,
        }
      : { 'http-enabled': true, 'http-port': PORTS.http }),
  };
  const given = Object.entries(all).filter((entry): entry is [string, Value] => entry[1] !== undefined);
  return new Map(given.sort(([a], [b]) => (a < b ? -1 : 1)));
}

function refuseBadOptions({ spec }: Keycloak): void {
  const flawOf = (name: string): string | undefined => {
    if (!/^[a-z][a-z0-9]*(--?[a-z0-9]+)*$/.test(name)) return 'is not the name of an option, such as log-level';
    if (Object.hasOwn(OWNED, name))
      return `is set by the operator. ${OWNED[name] ? `Use spec.${OWNED[name]}` : 'Remove it'}`;
    const isDoubled = Object.hasOwn(spec.options, name) && Object.hasOwn(spec.secretOptions, name);
    return isDoubled ? 'is given twice' : undefined;
  };
  const refusals = (['options', 'secretOptions'] as const).flatMap((field) =>
    Object.keys(spec[field])
      .filter(flawOf)
      .map((name) => `spec.${field}[${JSON.stringify(name)}] ${flawOf(name)}`),
  );
  if (refusals.length > 0) throw new PermanentError(`${refusals.join('; ')}.`, { reason: 'InvalidSpec' });
}

export const isSecretKey = (value: Value): value is SecretKey => typeof value === 'object';

/** Under KC_, the server rewrites `$$` and `${...}`. KCRAW_ is used only where it matters, since it is new in 26.6. */
const variableFor = (option: string, text = ''): string =>
  `${/\$[${]/.test(text) ? 'KCRAW' : 'KC'}_${option.toUpperCase().replaceAll('-', '_')}`;

export function envOf(options: Options, secretText: (key: SecretKey) => string | undefined): Container['env'] {
  return [
    { name: variableFor(BIND_ADDRESS), valueFrom: { fieldRef: { fieldPath: 'status.podIP' } } },
    ...[...options].map(([option, value]) =>
      isSecretKey(value)
        ? { name: variableFor(option, secretText(value)), valueFrom: { secretKeyRef: value } }
        : // The kubelet expands `$(NAME)`, and reads `$$` as `$`.
          { name: variableFor(option, String(value)), value: String(value).split('$').join('$$') },
    ),
  ];
}

/** The other way round. A Secret's name and key stand for its value. */
export function optionsIn(env: Container['env'] = []): Map<string, string> {
  const options = env.flatMap(({ name, value = '', valueFrom }) => {
    const option = /^KC(?:RAW)?_(.+)/.exec(name)?.[1]?.toLowerCase().replaceAll('_', '-');
    const secret = valueFrom?.secretKeyRef;
    return option ? [[option, secret ? `${secret.name}/${secret.key}` : value] as const] : [];
  });
  return new Map(options);
}
