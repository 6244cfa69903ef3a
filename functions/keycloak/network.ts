import type { Child } from 'stillpoint';
import { discoveryName, labelsOf, PORTS, schemeOf } from './names.ts';
import type { Keycloak } from './spec.ts';

const port = (name: keyof typeof PORTS) => ({ name, port: PORTS[name] });

export function service(keycloak: Keycloak): Child<'Service'> {
  const scheme = schemeOf(keycloak);
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: keycloak.metadata.name, labels: labelsOf(keycloak) },
    spec: { selector: labelsOf(keycloak), ports: [{ ...port(scheme), appProtocol: scheme }, port('management')] },
  };
}

export const discoveryService = (keycloak: Keycloak): Child<'Service'> => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name: discoveryName(keycloak), labels: labelsOf(keycloak) },
  spec: {
    clusterIP: 'None',
    // A pod joins the others before it is ready.
    publishNotReadyAddresses: true,
    selector: labelsOf(keycloak),
    ports: [port('jgroups'), port('jgroups-fd')],
  },
});

export function ingress(keycloak: Keycloak): Child<'Ingress'> | undefined {
  const { metadata, spec } = keycloak;
  if (!spec.ingress || !spec.hostname) return undefined;
  const { className, annotations, tlsSecret: secretName = spec.tlsSecret } = spec.ingress;
  const host = spec.hostname.replace(/^https?:\/\/([^:/]+).*/, '$1').toLowerCase();
  const backend = { service: { name: metadata.name, port: { name: schemeOf(keycloak) } } };
  // Other controllers go by the port's name or its appProtocol.
  const toHttps = spec.tlsSecret ? { 'nginx.ingress.kubernetes.io/backend-protocol': 'HTTPS' } : {};
  return {
    apiVersion: 'networking.k8s.io/v1',
    kind: 'Ingress',
    metadata: { name: metadata.name, labels: labelsOf(keycloak), annotations: { ...toHttps, ...annotations } },
    spec: {
      ingressClassName: className,
      tls: secretName ? [{ hosts: [host], secretName }] : undefined,
      rules: [{ host, http: { paths: [{ path: '/', pathType: 'Prefix', backend }] } }],
    },
  };
}

export function networkPolicy(keycloak: Keycloak): Child<'NetworkPolicy'> | undefined {
  if (!keycloak.spec.networkPolicy) return undefined;
  const { from, managementFrom } = keycloak.spec.networkPolicy;
  const members = { matchLabels: labelsOf(keycloak) };
  const home = process.env.STILLPOINT_NAMESPACE ?? 'stillpoint';
  const operator = { namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': home } } };
  const rules = [
    { from: [{ podSelector: members }], ports: [{ port: PORTS.jgroups }, { port: PORTS['jgroups-fd'] }] },
    { from: from && [...from, operator], ports: [{ port: PORTS[schemeOf(keycloak)] }] },
    { from: managementFrom, ports: [{ port: PORTS.management }] },
  ];
  return {
    apiVersion: 'networking.k8s.io/v1',
    kind: 'NetworkPolicy',
    metadata: { name: keycloak.metadata.name, labels: labelsOf(keycloak) },
    // To Kubernetes, a rule with no peers admits everyone.
    spec: { podSelector: members, ingress: rules.filter((rule) => rule.from?.length !== 0) },
  };
}

/** Empty, or with one slash in front, so that nothing in it can be taken for a host. */
function pathOf({ spec }: Keycloak): string {
  const path = String(spec.options['http-relative-path'] ?? '').replace(/^\/+/, '');
  return path && `/${path}`;
}

/** By way of the Service, unless there is another host. */
export function directUrlOf(keycloak: Keycloak, host?: string): string {
  const { name, namespace } = keycloak.metadata;
  const scheme = schemeOf(keycloak);
  return `${scheme}://${host ?? `${name}.${namespace}.svc`}:${PORTS[scheme]}${pathOf(keycloak)}`;
}

export function urlOf(keycloak: Keycloak): string {
  const { hostname, ingress } = keycloak.spec;
  if (hostname?.includes('://')) return hostname;
  if (!ingress) return directUrlOf(keycloak, hostname);
  return `${ingress.tlsSecret ? 'https' : schemeOf(keycloak)}://${hostname}${pathOf(keycloak)}`;
}
