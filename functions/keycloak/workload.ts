import type { Child, Container, PodSpec } from 'stillpoint';
import { discoveryName, labelsOf, PORTS, schemeOf, TLS_PATH, TRUSTSTORES_PATH } from './names.ts';
import type { Keycloak } from './spec.ts';

const health = (path: string) => ({ httpGet: { path: `/health/${path}`, port: PORTS.management }, timeoutSeconds: 5 });

const unlessEmpty = <Item>(items: Item[]): Item[] | undefined => (items.length > 0 ? items : undefined);

export const serverIn = (pod: PodSpec | undefined): Container | undefined =>
  pod?.containers.find(({ name }) => name === 'keycloak');

export function podSpec(keycloak: Keycloak, image: string, options: Container['env'] = []): PodSpec {
  const {
    optimized,
    resources,
    imagePullSecrets,
    env = [],
    volumes = [],
    volumeMounts = [],
    scheduling,
  } = keycloak.spec;
  const ports = [schemeOf(keycloak), 'management', 'jgroups', 'jgroups-fd'] as const;
  const own = ownVolumes(keycloak);
  const server: Container = {
    name: 'keycloak',
    image,
    args: optimized ? ['start', '--optimized'] : ['start'],
    env: [...options, ...env],
    ports: ports.map((name) => ({ name, containerPort: PORTS[name] })),
    resources,
    // Twenty minutes, for a build and a migration of the database.
    startupProbe: { ...health('started'), periodSeconds: 2, failureThreshold: 600 },
    livenessProbe: { ...health('live'), failureThreshold: 6 },
    readinessProbe: health('ready'),
    securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
    volumeMounts: unlessEmpty([
      ...own.map(({ volume, mountPath }) => ({ name: volume.name, mountPath, readOnly: true })),
      ...volumeMounts,
    ]),
  };
  return {
    containers: [server],
    volumes: unlessEmpty([...own.map(({ volume }) => volume), ...volumes]),
    imagePullSecrets,
    automountServiceAccountToken: false,
    // A Service called kc would set KC_PORT, which the server takes for an option.
    enableServiceLinks: false,
    securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
    ...scheduling,
    affinity: { ...spread(keycloak), ...scheduling?.affinity },
  };
}

function ownVolumes({ spec }: Keycloak): { volume: NonNullable<PodSpec['volumes']>[number]; mountPath: string }[] {
  const { tlsSecret: secretName, truststores = [] } = spec;
  const items = ['tls.crt', 'tls.key'].map((key) => ({ key, path: key }));
  const sources = truststores.map(({ kind, name, key }, index) => {
    const source = { name, items: [{ key, path: `${index}-${key}` }] };
    return kind === 'Secret' ? { secret: source } : { configMap: source };
  });
  const tls = { volume: { name: 'tls', secret: { secretName, items } }, mountPath: TLS_PATH };
  const trusted = { volume: { name: 'truststores', projected: { sources } }, mountPath: `${TRUSTSTORES_PATH}/spec` };
  return [...(secretName ? [tls] : []), ...(sources.length > 0 ? [trusted] : [])];
}

function spread(keycloak: Keycloak): PodSpec['affinity'] {
  const apart = (topologyKey: string, weight: number) => ({
    weight,
    podAffinityTerm: { topologyKey, labelSelector: { matchLabels: labelsOf(keycloak) } },
  });
  const terms = [apart('topology.kubernetes.io/zone', 100), apart('kubernetes.io/hostname', 50)];
  return { podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: terms } };
}

/** One that is stopping keeps its old template, so that no new pod can start beside an old one. */
export const statefulSet = (keycloak: Keycloak, pod: PodSpec, { isStopping = false } = {}): Child<'StatefulSet'> => ({
  apiVersion: 'apps/v1',
  kind: 'StatefulSet',
  metadata: { name: keycloak.metadata.name, labels: labelsOf(keycloak) },
  spec: {
    replicas: isStopping ? 0 : keycloak.spec.instances,
    serviceName: discoveryName(keycloak),
    selector: { matchLabels: labelsOf(keycloak) },
    // In order, Kubernetes would never replace a pod that a bad edit has broken.
    podManagementPolicy: 'Parallel',
    template: { metadata: { labels: labelsOf(keycloak) }, spec: pod },
  },
  stillpoint: { rollOnChange: true, hold: isStopping },
});

export const disruptionBudget = (keycloak: Keycloak): Child<'PodDisruptionBudget'> => ({
  apiVersion: 'policy/v1',
  kind: 'PodDisruptionBudget',
  metadata: { name: keycloak.metadata.name, labels: labelsOf(keycloak) },
  spec: { maxUnavailable: 1, selector: { matchLabels: labelsOf(keycloak) } },
});
