// Operators as users wrote them for 0.2.0, which use what the shipped ones leave out. They must never change.
import { randomUUID } from 'node:crypto';
import * as z from 'zod';

const core = (kind) => ({ apiVersion: 'v1', kind });
const containers = (fields) => [{ name: 'main', image: 'example.com/database:1', ...fields }];

/** What each effect was called for, and with which password. */
export const effectRuns: string[] = [];

export const database = {
  name: 'database',
  resource: {
    group: 'upgrade.example.com',
    version: 'v1',
    kind: 'Database',
    spec: z.object({ schema: z.int(), isExposed: z.boolean().optional() }),
    status: z.object({ account: z.string() }),
  },
  owns: [
    core('Secret'),
    core('ConfigMap'),
    core('Service'),
    core('PersistentVolumeClaim'),
    { apiVersion: 'apps/v1', kind: 'StatefulSet' },
    { apiVersion: 'batch/v1', kind: 'Job' },
  ],
  reads: [core('Secret')],
  async effect({ parent: { metadata }, once }) {
    const { token } = await once(`${metadata.name}-account`, () => ({ token: randomUUID() }));
    effectRuns.push(`${metadata.name} ${token}`);
    return { status: { account: metadata.name } };
  },
  async reconcile({ parent: { metadata, spec }, once }) {
    const { name } = metadata;
    await once(`${name}-login`, () => ({ password: randomUUID() }));
    const labels = { database: name };
    const envFrom = [
      { secretRef: { name: `${name}-login` } },
      { secretRef: { name: 'licence' } },
      { configMapRef: { name } },
    ];
    const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: name } }];
    const template = { metadata: { labels }, spec: { containers: containers({ envFrom }), volumes } };
    const server = {
      apiVersion: 'apps/v1',
      kind: 'StatefulSet',
      metadata: { name },
      spec: { serviceName: name, selector: { matchLabels: labels }, template },
      stillpoint: { rollOnChange: true },
    };
    const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    return {
      children: [
        { ...core('ConfigMap'), metadata: { name }, data: { MODE: 'strict' } },
        { ...core('PersistentVolumeClaim'), metadata: { name }, spec: claim },
        server,
        {
          apiVersion: 'batch/v1',
          kind: 'Job',
          metadata: { name: `${name}-schema-${spec.schema}` },
          spec: { template: { spec: { restartPolicy: 'Never', containers: containers() } } },
          stillpoint: { runOnce: true, after: [server] },
        },
        spec.isExposed && {
          ...core('Service'),
          metadata: { name },
          spec: { selector: labels, ports: [{ port: 5432 }] },
        },
      ],
    };
  },
  finalize() {},
};

/** Its parents are of someone else's kind, and some of its children lie in another namespace. */
export const mirror = {
  name: 'mirror',
  resource: { ...core('Service'), labels: { mirror: 'yes' } },
  owns: [{ ...core('ConfigMap'), anywhere: true }, core('Secret')],
  async reconcile({ parent: { metadata, spec }, once }) {
    const name = `${metadata.name}-mirror`;
    await once(name, () => ({ token: randomUUID() }));
    const copyIn = (namespace) => ({
      ...core('ConfigMap'),
      metadata: { name, namespace },
      data: { address: spec.clusterIP },
    });
    return { children: [copyIn(metadata.namespace), spec.selector && copyIn('default')] };
  },
};
