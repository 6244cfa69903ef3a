import { readObjects, render, startCluster, type TestCluster } from 'stillpoint/testing';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import injector from '../../functions/injector/index.ts';

const [sample] = await readObjects('functions/injector/sample.yaml');
const pod = (metadata, spec = {}) => ({
  ...sample,
  metadata: { ...sample.metadata, ...metadata },
  spec: { ...sample.spec, ...spec },
});
const sidecarsOf = ({ spec }) => spec.initContainers?.map(({ name }) => name) ?? [];

test('the sidecar starts before other init containers, and ships the files that the pod names', async () => {
  const annotations = { 'injector.stillpoint.dev/files': 'access*.log' };
  const { object } = await render(injector, pod({ annotations }, { initContainers: [{ name: 'own', image: 'a' }] }));
  expect(sidecarsOf(object)).toEqual(['log-shipper', 'own']);
  expect(object.spec.initContainers[0].args).toContain('--prop=path=/var/log/app/access*.log');
  expect((await render(injector, object)).object).toEqual(object);
});

test('a container whose mount is in the way is refused by name', () => {
  const containers = [{ name: 'app', image: 'a', volumeMounts: [{ name: 'own', mountPath: '/var/log/app' }] }];
  return expect(render(injector, pod({}, { containers }))).rejects.toThrow('The container app mounts /var/log/app');
});

describe('in a cluster', () => {
  let cluster: TestCluster;
  beforeAll(async () => {
    cluster = await startCluster(injector, { controllerManager: false });
  });
  afterAll(() => cluster?.stop());

  async function stored(object) {
    await cluster.apply(object);
    return cluster.get('Pod', object.metadata.name, object.metadata);
  }

  test('the very first pod gets one sidecar, and can be edited afterwards', async () => {
    const live = await stored(sample);
    expect(sidecarsOf(live)).toEqual(['log-shipper']);
    expect(live.spec.containers[0].volumeMounts).toEqual([{ name: 'log-shipper', mountPath: '/var/log/app' }]);
    await cluster.tamper('Pod', 'chatty', ({ metadata }) => Object.assign(metadata.labels, { tier: 'web' }));
    await cluster.settle({ ready: true });
    expect((await cluster.get('Pod', 'chatty')).spec).toEqual(live.spec);
  });

  test('a pod without the label is left alone, also when it gets the label later', async () => {
    expect(sidecarsOf(await stored(pod({ name: 'plain', labels: {} })))).toEqual([]);
    expect(sidecarsOf(await stored(pod({ name: 'plain' })))).toEqual([]);
  });

  test.each(['kube-system', 'stillpoint'])('a pod in %s is never seen', async (namespace) => {
    expect(sidecarsOf(await stored(pod({ namespace })))).toEqual([]);
  });

  test('a pattern that leaves the folder is refused', () =>
    expect(stored(pod({ name: 'bad', annotations: { 'injector.stillpoint.dev/files': '../*' } }))).rejects.toThrow(
      'denied the request: injector.stillpoint.dev/files must be a file pattern',
    ));
});
