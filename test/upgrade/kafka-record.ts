// Records what a release stores for Kafka with TLS, a topic and a user, for kafka.test.ts. Run it as record.ts is run.
// A recording stands for users' clusters. It is made once, and never again to let a test pass.
import { mkdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { runPods, standIn } from '../functions/kafka-stand-in.ts';

const [checkout, out] = process.argv.slice(2);
const released = (file) => import(pathToFileURL(path.resolve(checkout, file)).href);
const { startCluster } = await released('shared/testing/index.ts');
const { default: operator } = await released('functions/kafka/index.ts');
const { Admin } = await released('functions/kafka/admin/admin.ts');

/** Where etcd keeps each kind, under /registry. */
const FOLDERS = {
  KafkaCluster: 'kafka.stillpoint.dev/kafkaclusters',
  KafkaTopic: 'kafka.stillpoint.dev/kafkatopics',
  KafkaUser: 'kafka.stillpoint.dev/kafkausers',
  ConfigMap: 'configmaps',
  Secret: 'secrets',
  Service: 'services/specs',
  StatefulSet: 'statefulsets',
  NetworkPolicy: 'networkpolicies',
  PodDisruptionBudget: 'poddisruptionbudgets',
  Pod: 'pods',
};

const namespace = 'kafka';
const resource = (kind, name, spec) => ({
  apiVersion: 'kafka.stillpoint.dev/v1alpha1',
  kind,
  metadata: { namespace, name },
  spec,
});

const kafka = standIn();
const elsewhere = standIn();
let eventsId: string;
Admin.open = async ({ clusterId }) => (clusterId === eventsId ? kafka : elsewhere);

const objects = [{ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { namespace, name: 'default' } }];
const cluster = await startCluster(operator, { objects, controllerManager: false });
const apply = async (...given) => {
  await cluster.apply(...given);
  await cluster.settle();
};
try {
  const small = { replicas: 1, controllers: { replicas: 1 } };
  await apply(
    resource('KafkaCluster', 'events', { ...small, tls: {}, metrics: { agent: '/agent.jar' } }),
    resource('KafkaCluster', 'grown', small),
  );
  // This one has gained both TLS and brokers since it began.
  await apply(resource('KafkaCluster', 'grown', { ...small, tls: {} }));
  await apply(resource('KafkaCluster', 'grown', { ...small, tls: {}, replicas: 3 }));
  eventsId = (await cluster.get('KafkaCluster', 'events', { namespace })).status.clusterId;
  for (const name of ['events', 'grown']) await runPods(cluster, name, { namespace });

  const config = { 'retention.ms': 86400000 };
  const acls = [{ resource: 'Topic', name: 'orders', operations: ['Read', 'Write'] }];
  await apply(
    resource('KafkaTopic', 'orders', { cluster: 'events', partitions: 2, config, deletionPolicy: 'Delete' }),
    resource('KafkaUser', 'shop', { cluster: 'events', acls }),
  );
  await cluster.advance('5s');

  const lines = [];
  for (const [kind, folder] of Object.entries(FOLDERS)) {
    for (const object of await cluster.list(kind, { namespace })) {
      const { resourceVersion: _etcdKnows, ...metadata } = object.metadata;
      lines.push(`"/registry/${folder}/${namespace}/${metadata.name}": ${JSON.stringify({ ...object, metadata })}`);
    }
  }
  mkdirSync(out, { recursive: true });
  writeFileSync(path.join(out, 'kafka-tls.json'), `{\n${lines.join(',\n')}\n}\n`);
  const held = {
    level: kafka.level,
    stored: [...kafka.stored],
    passwords: [...kafka.passwords],
    acls: [...kafka.acls],
  };
  writeFileSync(path.join(out, 'kafka-held.json'), `${JSON.stringify(held)}\n`);
} finally {
  await cluster.stop();
}
