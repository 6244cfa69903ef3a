// Records what a release leaves in a cluster, for upgrade.test.ts. Give it a checkout of that release, after `npm ci`:
//   node --import CHECKOUT/test/support/typescript.js test/upgrade/record.ts CHECKOUT test/fixtures/releases/VERSION
// A recording stands for users' clusters. It is made once, and never again to let a test pass.
import { mkdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { database, mirror } from './operators.ts';

const [checkout, out] = process.argv.slice(2);
const released = (file) => import(pathToFileURL(path.resolve(checkout, file)).href);
const { defineFunction } = await released('shared/index.ts');
const { readObjects, startCluster } = await released('shared/testing/index.ts');

/** Where etcd keeps each kind, under /registry. */
const FOLDERS = {
  Website: 'website.stillpoint.dev/websites',
  KafkaCluster: 'kafka.stillpoint.dev/kafkaclusters',
  Keycloak: 'keycloak.stillpoint.dev/keycloaks',
  ScheduledJob: 'schedule.stillpoint.dev/scheduledjobs',
  Tenant: 'tenant.stillpoint.dev/tenants',
  Database: 'upgrade.example.com/databases',
  Namespace: 'namespaces',
  ResourceQuota: 'resourcequotas',
  RoleBinding: 'rolebindings',
  ServiceAccount: 'serviceaccounts',
  Job: 'jobs',
  ConfigMap: 'configmaps',
  Secret: 'secrets',
  Service: 'services/specs',
  Deployment: 'deployments',
  StatefulSet: 'statefulsets',
  Ingress: 'ingress',
  NetworkPolicy: 'networkpolicies',
  PodDisruptionBudget: 'poddisruptionbudgets',
  PersistentVolumeClaim: 'persistentvolumeclaims',
  Pod: 'pods',
  Node: 'minions',
};

const core = (kind, metadata, fields) => ({ apiVersion: 'v1', kind, metadata, ...fields });
const variant = (sample, spec) => ({
  ...sample,
  metadata: { ...sample.metadata, name: 'tuned' },
  spec: { ...sample.spec, ...spec },
});

/** Each gets its sample, and adds a parent that uses what the sample leaves out. */
const HISTORIES = {
  website: (cluster, sample) => cluster.apply(variant(sample, { replicas: 2, html: '<p>Grüße</p>', host: undefined })),

  async kafka(cluster, sample) {
    const spec = {
      replicas: 1,
      version: '4.0.0',
      controllers: { replicas: 1 },
      rack: { topologyKey: 'zone' },
      networkPolicy: {},
      readinessProbe: { initialDelaySeconds: 0 },
      template: { labels: { team: 'data' }, tolerations: [{ key: 'kafka', operator: 'Exists' }] },
    };
    await cluster.apply(core('Node', { name: 'node-1', labels: { zone: 'a' } }), variant(sample, spec));
    await cluster.settle({ ready: true });
    for (const name of ['tuned', 'tuned-controller']) await runFirstPod(cluster, name, sample.metadata);
    await cluster.apply(variant(sample, { ...spec, storage: { size: '8Gi' } }));
  },

  async keycloak(cluster, sample) {
    const { namespace } = sample.metadata;
    const secret = (name, stringData) => core('Secret', { namespace, name }, { stringData });
    await cluster.apply(
      secret('certificate', { 'tls.crt': 'a certificate', 'tls.key': 'a key' }),
      secret('cache', { password: 'an example' }),
      variant(sample, {
        tlsSecret: 'certificate',
        secretOptions: { 'cache-remote-password': { name: 'cache', key: 'password' } },
        ingress: undefined,
      }),
    );
  },

  async schedule(cluster, sample) {
    await cluster.apply(variant(sample, { schedule: '0 3 1 1 *', timeZone: 'Europe/Oslo', history: 1 }));
    await cluster.settle();
    await cluster.advance('24h');
  },

  tenant: (cluster, sample) => cluster.apply(variant(sample, { namespaces: ['lab'], expires: '2099-01-01T00:00:00Z' })),

  /** The second has adopted a Service with which it shared only a name, and has left its first Job behind it. */
  async database(cluster, sample) {
    const spec = { selector: { app: 'old' }, ports: [{ port: 5432 }] };
    await cluster.apply(core('Service', { namespace: 'database', name: 'tuned' }, { spec }), variant(sample));
    await cluster.settle({ ready: true });
    await cluster.apply(variant(sample, { schema: 2 }));
  },

  mirror: (cluster, sample) => cluster.apply(variant(sample, { selector: undefined })),
};

const UNSHIPPED = {
  database: [
    database,
    core('Secret', { name: 'licence' }, { stringData: { key: 'an example' } }),
    {
      apiVersion: 'upgrade.example.com/v1',
      kind: 'Database',
      metadata: { name: 'orders' },
      spec: { schema: 1, isExposed: true },
    },
  ],
  mirror: [
    mirror,
    core(
      'Service',
      { name: 'web', labels: { mirror: 'yes' } },
      { spec: { selector: { app: 'web' }, ports: [{ port: 80 }] } },
    ),
  ],
};

/** The definition, and then its samples. */
async function operatorNamed(name) {
  const [declaration, ...samples] = UNSHIPPED[name] ?? [];
  if (declaration) return [defineFunction(declaration), ...samples];
  const { default: definition } = await released(`functions/${name}/index.ts`);
  return [definition, ...(await readObjects(path.join(checkout, 'functions', name, 'sample.yaml')))];
}

/** Stands in for the StatefulSet controller, the scheduler and the kubelet. */
async function runFirstPod(cluster, setName, { namespace }) {
  const { spec, status } = await cluster.get('StatefulSet', setName, { namespace });
  const name = `${setName}-0`;
  const [template] = spec.volumeClaimTemplates;
  const claim = { namespace, name: `${template.metadata.name}-${name}`, labels: spec.selector.matchLabels };
  const { labels, annotations } = spec.template.metadata;
  const metadata = {
    namespace,
    name,
    annotations,
    labels: { ...labels, 'controller-revision-hash': status.updateRevision },
  };
  const volumes = [
    ...spec.template.spec.volumes,
    { name: template.metadata.name, persistentVolumeClaim: { claimName: claim.name } },
  ];
  await cluster.apply(
    { apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass', metadata: { name: 'disk' }, ...EXPANDABLE },
    core('PersistentVolumeClaim', claim, { spec: { ...template.spec, storageClassName: 'disk' } }),
    core('Pod', metadata, { spec: { ...spec.template.spec, volumes, nodeName: 'node-1' } }),
  );
  const ready = (pod) => Object.assign(pod.status, { conditions: [{ type: 'Ready', status: 'True' }] });
  await cluster.tamper('Pod', name, ready, { namespace });
  await cluster.settle({ ready: true });
}
const EXPANDABLE = { provisioner: 'example.com/disk', allowVolumeExpansion: true };

mkdirSync(out, { recursive: true });
for (const [namespace, history] of Object.entries(HISTORIES)) {
  const [definition, ...given] = await operatorNamed(namespace);
  const [fn] = definition.functions ?? [definition];
  const samples = given.map((object) => ({ ...object, metadata: { ...object.metadata, namespace } }));
  const cluster = await startCluster(definition, { objects: samples, controllerManager: false });
  try {
    await history(cluster, samples.at(-1));
    await cluster.settle({ ready: true });
    const lines = [];
    for (const kind of new Set([fn.resource, ...fn.owns, ...fn.reads].map(({ kind }) => kind))) {
      for (const object of await cluster.list(kind, { namespace: '' })) {
        const { resourceVersion: _etcdKnows, ...metadata } = object.metadata;
        const isOurs = metadata.namespace === namespace || metadata.labels?.['stillpoint.dev/parent-id'];
        if (!isOurs && (metadata.namespace || kind === 'Namespace')) continue;
        const key = ['/registry', FOLDERS[kind], metadata.namespace, metadata.name].filter(Boolean).join('/');
        lines.push(`"${key}": ${JSON.stringify({ ...object, metadata })}`);
      }
    }
    writeFileSync(path.join(out, `${namespace}.json`), `{\n${lines.join(',\n')}\n}\n`);
  } finally {
    await cluster.stop();
  }
}
