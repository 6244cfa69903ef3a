import { describe, expect, test } from 'vitest';
import { markAllReady, markReady, WORKLOAD_CONTROLLERS } from '../../shared/local/simulate.ts';
import { useCluster } from '../support/cluster.ts';

const labels = { app: 'a' };
const containers = [{ name: 'a', image: 'a' }];
const workload = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers } } };
const OBJECTS = [
  ['apps/v1', 'Deployment', { ...workload, replicas: 2 }],
  ['apps/v1', 'StatefulSet', { ...workload, serviceName: 'a' }],
  ['apps/v1', 'DaemonSet', workload],
  ['batch/v1', 'Job', { template: { spec: { containers, restartPolicy: 'Never' } } }],
  ['v1', 'PersistentVolumeClaim', { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } }],
  ['v1', 'Service', { type: 'LoadBalancer', ports: [{ port: 80 }] }],
] as const;

describe('simulated readiness', () => {
  const cluster = useCluster({ controllerManager: true, withoutControllers: WORKLOAD_CONTROLLERS });

  test('is accepted for each kind, is not undone by a controller, and follows a new generation', async () => {
    const { client } = cluster;
    const namespace = await cluster.namespace();
    const metadata = { namespace, name: 'a' };
    for (const [apiVersion, kind, spec] of OBJECTS) await client.apply({ apiVersion, kind, metadata, spec });
    const marked = async () => (await markAllReady(client, namespace)).map(({ kind }) => kind);

    expect(await marked()).toEqual(OBJECTS.map(([, kind]) => kind));
    await cluster.kubectl(['-n', namespace, 'rollout', 'status', 'deployment/a', '--timeout=60s']);
    await cluster.kubectl(['-n', namespace, 'rollout', 'status', 'statefulset/a', '--timeout=60s']);
    await cluster.kubectl(['-n', namespace, 'wait', 'job/a', '--for=condition=Complete', '--timeout=60s']);
    expect(await marked()).toEqual([]);

    await cluster.kubectl(['-n', namespace, 'scale', 'deployment/a', '--replicas=0']);
    expect(await marked()).toEqual(['Deployment']);
  });

  test('is refused for a kind that has none', async () => {
    const map = await cluster.client.create({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { namespace: 'default', name: 'a' },
    });
    await expect(markReady(cluster.client, map)).rejects.toThrow('ConfigMap default/a cannot be marked ready');
  });
});
