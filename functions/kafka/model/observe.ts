import type { Container, Live, PodSpec } from 'stillpoint';
import { labelsOf, type Role, recordName, setName } from './names.ts';
import type { KafkaContext } from './spec.ts';

/** One cluster's objects, as they are. */
export interface Observed {
  sets: Record<Role, Live<'StatefulSet'> | undefined>;
  /** From one list, so that they show both roles at one moment. */
  pods: Live<'Pod'>[];
  claims: Live<'PersistentVolumeClaim'>[];
  kept: Live<'ConfigMap'> | undefined;
  /** The first that the namespace lets its pods run as. */
  uid: number;
}

/** The image's `appuser`. */
export const IMAGE_UID = 1000;

/** OpenShift admits only these, written as `1000680000/10000`. */
const UID_RANGE = 'openshift.io/sa.scc.uid-range';

export async function observe({ parent, get, list }: KafkaContext): Promise<Observed> {
  const labels = labelsOf(parent);
  const [broker, controller, pods, claims, kept, namespace] = await Promise.all([
    get('StatefulSet', setName(parent, 'broker')),
    get('StatefulSet', setName(parent, 'controller')),
    list('Pod', { labels }),
    list('PersistentVolumeClaim', { labels }),
    get('ConfigMap', recordName(parent)),
    get('Namespace', parent.metadata.namespace),
  ]);
  const uid = Number.parseInt(namespace?.metadata.annotations?.[UID_RANGE] ?? '', 10) || IMAGE_UID;
  return { sets: { broker, controller }, pods, claims, kept, uid };
}

export const hasRole = ({ metadata }: Live<'Pod' | 'PersistentVolumeClaim'>, role: Role): boolean =>
  metadata.labels?.['app.kubernetes.io/component'] === role;

/** The number at the end of its name. */
export const ordinalOf = ({ metadata }: Live<'Pod' | 'PersistentVolumeClaim'>): number =>
  Number(/-(\d+)$/.exec(metadata.name)?.[1] ?? -1);

/** A service mesh may put its own container first. */
export const kafkaIn = (pod: PodSpec | undefined): Container | undefined =>
  pod?.containers.find(({ name }) => name === 'kafka') ?? pod?.containers[0];

export const variableIn = (container: Container | undefined, name: string): string | undefined =>
  container?.env?.find((one) => one.name === name)?.value;

/** Whether this node talks to the others by TLS. */
export const isEncrypting = (container: Container | undefined): boolean =>
  !!variableIn(container, 'KAFKA_LISTENER_SECURITY_PROTOCOL_MAP')?.includes('REPLICATION:SSL');

export const readyCondition = (pod?: Live<'Pod'>) => pod?.status?.conditions?.find(({ type }) => type === 'Ready');

export const isReady = (pod: Live<'Pod'>): boolean =>
  !pod.metadata.deletionTimestamp && readyCondition(pod)?.status === 'True';

export function textIn(secret: Live<'Secret'> | undefined, key: string): string | undefined {
  const encoded = secret?.data?.[key];
  return encoded && Buffer.from(encoded, 'base64').toString();
}
