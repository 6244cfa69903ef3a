// The operator against a real API server, its pods as real Kafka on loopback, and Kafka's own tools as the clients.
import { mkdtemp, readdir, rm, writeFile } from 'node:fs/promises';
import { hostname, tmpdir } from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect } from 'vitest';
import kafka from '../../functions/kafka/index.ts';
import { DEFAULT_VERSION } from '../../functions/kafka/record.ts';
import { LocalRuntime } from '../../shared/local/runtime.ts';
import { embeddedSite } from '../../shared/local/sites.ts';
import { conditionIn } from '../functions/support.ts';
import { useCluster } from '../support/cluster.ts';
import { untilAccepted } from '../support/until.ts';
import { Kubelet } from './kafka-kubelet.ts';
import { KafkaPod } from './kafka-pod.ts';
import { fromMaven, loopbackAddresses, startProcess } from './support.ts';

export const ZONE = 'topology.kubernetes.io/zone';
export const DOMAIN = 'kafka.test';
const PATIENCE = 1_000_000;

async function jars() {
  const artifacts = ['kafka_2.13', 'kafka-tools'].map((id) => `org.apache.kafka:${id}:${DEFAULT_VERSION}`);
  const jar = async (artifact: string) => {
    const folder = await fromMaven(artifact.split(':').slice(1).join('-'), [artifact], { transitive: false });
    return path.join(
      folder,
      (await readdir(folder)).find((file) => file.endsWith('.jar')),
    );
  };
  return {
    libs: `${await fromMaven(`kafka-${DEFAULT_VERSION}`, artifacts)}/*`,
    logger: await jar('org.apache.logging.log4j:log4j-slf4j-impl:2.25.4'),
    agent: await jar('io.prometheus.jmx:jmx_prometheus_javaagent:1.0.1'),
  };
}

/** For a KafkaCluster of this name in the namespace `default`, with at most these pods. */
export function useKafka(name: string, podNames: string[]) {
  const cluster = useCluster();
  const clients = [];
  let folder: string;
  let java: string[];
  let runtime: LocalRuntime;

  const ref = (kind: string, name: string) => {
    const apiVersion = kind.startsWith('Kafka') ? 'kafka.stillpoint.dev/v1alpha1' : 'v1';
    return { apiVersion, kind, namespace: 'default', name };
  };
  const it = {
    pods: new Map<string, KafkaPod>(),
    kubelet: undefined as Kubelet,
    agent: '',
    get: (kind: string, name: string) => cluster.client.get(ref(kind, name)),
    apply: (object) =>
      cluster.client.apply({ ...object, metadata: { namespace: 'default', ...object.metadata } }, { manager: 'test' }),
    remove: (kind: string, name: string) => cluster.kubectl(['delete', kind, name, '-n', 'default', '--wait=false']),

    /** Gives up as soon as a pod has crashed. */
    async until(check, what = String(check)) {
      const value = await untilAccepted(
        async () => it.kubelet.failure ?? (await sleep(400).then(check)),
        what,
        PATIENCE,
      );
      if (it.kubelet.failure) throw it.kubelet.failure;
      return value;
    },

    /** Waits for the resource's present spec to have this condition, and returns the resource. */
    untilIt: (type: string, kind: string, name: string) =>
      it.until(async () => {
        const object = await it.get(kind, name);
        const { status, observedGeneration, message } = conditionIn(object, type);
        if (status !== 'True' || observedGeneration !== object.metadata.generation) throw new Error(message);
        return object;
      }, `${kind} ${name} to be ${type}`),

    async ready(object) {
      await it.apply(object);
      return it.untilIt('Ready', object.kind, object.metadata.name);
    },

    async advance(hours: number) {
      runtime.clock.forwardTo(runtime.clock.now() + hours * 3600_000);
      await runtime.sweep();
    },

    async file(name: string, ...lines: string[]) {
      await writeFile(path.join(folder, name), lines.join('\n'));
      return path.join(folder, name);
    },

    /** A client's settings, from what the operator has published. */
    async loginOf(user: string, ca?: string) {
      const { data } = await it.get('Secret', `${user}-kafka-user`);
      const trusted = ca ?? (await it.get('ConfigMap', `${name}-kafka-ca`)).data['ca.crt'];
      const credentials = `username="${atob(data.username)}" password="${atob(data.password)}"`;
      return it.file(
        `${user}.properties`,
        'security.protocol=SASL_SSL',
        'sasl.mechanism=SCRAM-SHA-512',
        `sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required ${credentials};`,
        'ssl.truststore.type=PEM',
        `ssl.truststore.location=${await it.file(`${user}.crt`, trusted)}`,
        // Unlike a producer with default settings, VerifiableProducer does not retry when a leader moves.
        'retries=2147483647',
        'enable.idempotence=true',
      );
    },

    /** As someone would with `kubectl exec`. */
    get asNode() {
      const login = `--command-config ${folder}/${name}-0/etc/kafka/tls/tools.properties`;
      return `--bootstrap-server ${name}-0.${name}-brokers.default.svc:9091 ${login}`;
    },

    startTool(tool: string, args: string) {
      const main = tool.startsWith('kafka.') ? tool : `org.apache.kafka.tools.${tool}`;
      const client = startProcess([...java, '-Xmx256m', '-XX:+UseSerialGC', main, ...args.split(' ')]);
      clients.push(client);
      return client;
    },

    async tool(tool: string, args: string) {
      const client = it.startTool(tool, args);
      expect(await client.exited, client.output).toBe(0);
      return client.output;
    },
  };

  beforeAll(async () => {
    const { libs, logger, agent } = await jars();
    it.agent = agent;
    folder = await mkdtemp(path.join(tmpdir(), 'stillpoint-kafka-'));
    // The quick compiler and no verifier, since up to nine JVMs share one machine.
    java = [
      'java',
      '-XX:TieredStopAtLevel=1',
      '-XX:-PrintWarnings',
      '-Xverify:none',
      '-Dfile.encoding=UTF-8',
      `-Djdk.net.hosts.file=${folder}/hosts`,
      '-cp',
      libs,
    ];
    const nextAddress = loopbackAddresses();
    const records = podNames.map((pod) => {
      const address = nextAddress();
      it.pods.set(pod, new KafkaPod({ folder, java, serverClassPath: `${libs}:${logger}` }, pod, address));
      if (pod.includes('controller')) return `${address} ${pod}.${name}-controllers.default.svc`;
      const bootstrap = `${name}-bootstrap.default.svc ${name}-bootstrap.${DOMAIN}`;
      return `${address} ${pod}.${name}-brokers.default.svc ${pod}.${DOMAIN} ${bootstrap}`;
    });
    await it.file('hosts', `127.0.0.1 localhost ${hostname()}`, ...records);

    runtime = new LocalRuntime(embeddedSite(cluster.embedded), { log: () => {} });
    await runtime.deploy([kafka]);
    await it.apply({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default' } });
    for (const pod of podNames) {
      const metadata = { name: `node-of-${pod}`, labels: { [ZONE]: `zone-${pod.at(-1)}` } };
      await cluster.client.apply({ apiVersion: 'v1', kind: 'Node', metadata }, { manager: 'test' });
    }
    it.kubelet = new Kubelet(cluster, it.pods);
  });

  afterAll(async () => {
    await Promise.all([runtime?.stop(), it.kubelet?.stop(), ...clients.map((client) => client.stop('SIGKILL'))]);
    if (folder) await rm(folder, { recursive: true, force: true });
  });
  return it;
}
