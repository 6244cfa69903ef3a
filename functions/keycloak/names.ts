// Names, labels and ports. They are stored in users' clusters, so none of them may change.
import type { Keycloak } from './spec.ts';

export const PORTS = { http: 8080, https: 8443, management: 9000, jgroups: 7800, 'jgroups-fd': 57800 } as const;

export const TLS_PATH = '/mnt/tls';
/** Keycloak trusts whatever it finds here. */
export const TRUSTSTORES_PATH = '/opt/keycloak/conf/truststores';

/** A Secret or ConfigMap with this label wakes the operator. A change to any other waits for the sweep. */
export const WATCHED = { 'keycloak.stillpoint.dev/watch': 'true' };

export const schemeOf = ({ spec }: Keycloak): 'http' | 'https' => (spec.tlsSecret ? 'https' : 'http');

export const discoveryName = ({ metadata }: Keycloak): string => `${metadata.name}-discovery`;
export const adminSecretName = ({ metadata }: Keycloak): string => `${metadata.name}-initial-admin`;
export const operatorSecretName = ({ metadata }: Keycloak): string => `${metadata.name}-keycloak-operator`;
export const recordName = ({ metadata }: Keycloak): string => `${metadata.name}-keycloak-record`;

export const labelsOf = ({ metadata }: Keycloak): Record<string, string> => ({
  'app.kubernetes.io/managed-by': 'stillpoint-keycloak',
  'app.kubernetes.io/name': 'keycloak',
  'app.kubernetes.io/instance': metadata.name,
});
