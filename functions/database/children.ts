import type { Child, Live } from 'stillpoint';
import type { Database } from './declaration.ts';

const DATABASE = 'database.stillpoint.dev/name';
const MEMBER = 'database.stillpoint.dev/member';

export const membersOf = ({ metadata, spec }: Database): string[] =>
  Array.from({ length: spec.members }, (_, index) => `${metadata.name}-${index}`);

export const secretOf = ({ metadata }: Database): string => `${metadata.name}-login`;

const domainOf = ({ metadata }: Database): string => `${metadata.name}-members`;

export const isReady = (pod?: Live<'Pod'>): boolean =>
  !pod?.metadata.deletionTimestamp &&
  !!pod?.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');

export const hasEnded = (pod?: Live<'Pod'>): boolean => ['Failed', 'Succeeded'].includes(pod?.status?.phase ?? '');

/** A claim is retained, as the Secret of `once` is, so both outlive the Database and a later one takes them back. */
export const claimFor = ({ metadata, spec }: Database, name: string): Child<'PersistentVolumeClaim'> => ({
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { name, labels: { [DATABASE]: metadata.name } },
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: spec.storage } } },
});

export function podFor(database: Database, name: string, { hold = false } = {}): Child<'Pod'> {
  const { image, port } = database.spec;
  const labels = { [DATABASE]: database.metadata.name };
  const server = {
    name: 'server',
    image,
    env: [
      { name: 'NAME', value: name },
      { name: 'MEMBERS', value: membersOf(database).join(',') },
      { name: 'DOMAIN', value: domainOf(database) },
      { name: 'PORT', value: String(port) },
      { name: 'PASSWORD', valueFrom: { secretKeyRef: { name: secretOf(database), key: 'password' } } },
    ],
    readinessProbe: { tcpSocket: { port } },
    volumeMounts: [{ name: 'data', mountPath: '/data' }],
  };
  const apart = { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels: labels } };
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, labels: { ...labels, [MEMBER]: name } },
    spec: {
      hostname: name,
      subdomain: domainOf(database),
      containers: [server],
      volumes: [{ name: 'data', persistentVolumeClaim: { claimName: name } }],
      affinity: {
        podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm: apart }] },
      },
    },
    // In a group of its own, a Pod that is refused cannot keep the Service from moving.
    stillpoint: { recreate: true, hold, group: name },
  };
}

/** Clients reach the primary by its name. A role label on the Pods would take two writes to move, and could be on two. */
export function servicesFor(database: Database, primary = 'none'): Child<'Service'>[] {
  const labels = { [DATABASE]: database.metadata.name };
  const ports = [{ port: database.spec.port }];
  return [
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { name: database.metadata.name, labels },
      spec: { selector: { ...labels, [MEMBER]: primary }, ports },
    },
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { name: domainOf(database), labels },
      spec: { clusterIP: 'None', publishNotReadyAddresses: true, selector: labels, ports },
    },
  ];
}
