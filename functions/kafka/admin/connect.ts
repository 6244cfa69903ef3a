// Finds a ready broker and opens a connection to it. The client library is loaded only then.
import type { ConnectionOptions } from 'node:tls';
import type { Live } from 'stillpoint';
import { certificatesName, GROUP, labelsOf, MANAGED, type Named, PORTS, podHost } from '../model/names.ts';
import { isEncrypting, isReady, kafkaIn, textIn, variableIn } from '../model/observe.ts';
import type { KafkaCluster } from '../model/spec.ts';
import type { Admin } from './admin.ts';

const CLUSTER = { apiVersion: `${GROUP}/v1alpha1`, kind: 'KafkaCluster' } as const;

/** What a function must read to work in the cluster that its parent names. */
export const CLUSTER_READS = [
  CLUSTER,
  // The cluster's status changes when a broker becomes ready, so watching that is enough.
  { apiVersion: 'v1', kind: 'Pod', labels: MANAGED, watch: false },
  { apiVersion: 'v1', kind: 'Secret', labels: MANAGED, watch: false },
] as const;

/** What all three functions' contexts have. */
interface Lookups {
  list(kind: 'Pod', options: { labels: Record<string, string> }): Promise<Live<'Pod'>[]>;
  get(kind: 'Secret', name: string): Promise<Live<'Secret'> | undefined>;
  signal: AbortSignal;
}

type Member = Lookups & {
  parent: { spec: { cluster: string } };
  get(kind: 'KafkaCluster', name: string): Promise<Live<typeof CLUSTER> | undefined>;
};

const BROKERS_TRIED = 3;

export async function withKafka<Value>(
  context: Lookups,
  cluster: Named,
  work: (admin: Admin) => Promise<Value>,
): Promise<Value> {
  const pods = await context.list('Pod', { labels: labelsOf(cluster, 'broker') });
  let failure: unknown = new Error(`KafkaCluster ${cluster.metadata.name} has no ready broker.`);
  for (const pod of pods.filter((one) => isReady(one) && one.status?.podIP).slice(0, BROKERS_TRIED)) {
    const admin = await connect(context, cluster, pod).catch((error: unknown) => {
      failure = error;
    });
    if (admin) return work(admin).finally(() => admin.close());
  }
  throw failure;
}

async function connect({ get, signal }: Lookups, cluster: Named, pod: Live<'Pod'>): Promise<Admin> {
  const kafka = kafkaIn(pod.spec);
  const tlsOptions = async (): Promise<ConnectionOptions> => {
    const secret = await get('Secret', certificatesName(cluster));
    const node = textIn(secret, 'node.pem');
    const servername = podHost(cluster, 'broker', pod.metadata.name);
    return { ca: textIn(secret, 'ca.crt'), key: node, cert: node, servername };
  };
  const { Admin } = await import('./admin.ts');
  return Admin.open({
    host: pod.status?.podIP ?? '',
    port: PORTS.replication,
    tls: isEncrypting(kafka) ? await tlsOptions() : undefined,
    clusterId: variableIn(kafka, 'CLUSTER_ID') ?? '',
    signal,
  });
}

/** The cluster that the parent names, unless it has gone or is going. */
export async function clusterOf({ parent, get }: Member): Promise<KafkaCluster | undefined> {
  const cluster = await get('KafkaCluster', parent.spec.cluster);
  // The API server has checked it, and filled in its defaults.
  return cluster?.metadata.deletionTimestamp ? undefined : (cluster as KafkaCluster | undefined);
}

/** `withKafka`, for the cluster that the parent names. */
export async function inCluster<Value>(
  context: Member,
  work: (admin: Admin, cluster: KafkaCluster) => Promise<Value>,
): Promise<Value> {
  const cluster = await clusterOf(context);
  if (!cluster) throw new Error(`There is no KafkaCluster ${context.parent.spec.cluster} in this namespace.`);
  return withKafka(context, cluster, (admin) => work(admin, cluster));
}
