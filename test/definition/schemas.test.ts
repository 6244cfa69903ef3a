import * as classes from '@kubernetes/client-node/dist/gen/models/all.js';
import { container, jobTemplate, labelSelector, podTemplate, quantity, resources } from 'stillpoint/schemas';
import { beforeAll, expect, test } from 'vitest';
import * as z from 'zod';
import { crdOf } from '../../shared/definition/crd.ts';
import { toStructural } from '../../shared/definition/schema/from-zod.ts';
import { defineFunction } from '../../shared/index.ts';
import { useCluster } from '../support/cluster.ts';

const cluster = useCluster();
const spec = z.object({ container, jobTemplate, labelSelector, podTemplate, quantity, resources }).partial();
const resource = { group: 'example.com', version: 'v1', kind: 'Batch', spec };
const crd = crdOf(defineFunction({ name: 'batches', resource, reconcile() {} }));

const apply = (object) => cluster.kubectl(['apply', '-f', '-'], JSON.stringify(object));

let serial = 0;
const applySpec = (spec) =>
  apply({ apiVersion: 'example.com/v1', kind: 'Batch', metadata: { name: `batch-${++serial}` }, spec });
const jobWith = (fields) => ({
  jobTemplate: {
    metadata: { name: 'job', creationTimestamp: null },
    spec: { template: { spec: { restartPolicy: 'Never', containers: [{ name: 'main', ...fields }] } } },
  },
});

// Applied on the client's side, which keeps the whole CRD in an annotation of at most 256 KiB.
beforeAll(async () => {
  await apply(crd);
  await cluster.installCrd(crd);
});

test('a job template is taken as people write it', async () => {
  const requests = { cpu: 0.5, memory: '1.5Gi', 'nvidia.com/gpu': 1 };
  await applySpec({ ...jobWith({ image: 'busybox', resources: { requests } }), quantity: 2 });
  const stored = JSON.parse(await cluster.kubectl(['get', 'batch', `batch-${serial}`, '-o', 'json']));
  expect(spec.parse(stored.spec).jobTemplate.spec.template.spec.containers[0].resources).toEqual({ requests });
});

test.each([
  [jobWith({ imagee: 'busybox' }), 'imagee'],
  [jobWith({ resources: { limits: { memory: '1GB' } } }), 'limits.memory'],
  [{ quantity: 'lots' }, 'spec.quantity'],
  [{ labelSelector: { matchExpressions: [{ key: 'team', operator: 'in' }] } }, 'operator'],
])('kubectl apply refuses a mistake, and names the field: %#', async (spec, field) => {
  await expect(applySpec(spec)).rejects.toThrow(field);
});

test('the fields are those of Kubernetes, less the ones left out on purpose', () => {
  const models = { ...classes };
  const differences = new Set();
  const compare = (schema, type) => {
    const name = type.replace(/^Array<(.*)>$/, '$1');
    if (!models[name] || name === 'V1ObjectMeta') return;
    const { properties } = schema.items ?? schema;
    const fields = new Map(models[name].attributeTypeMap.map((field) => [field.baseName, field.type]));
    for (const key of new Set([...fields.keys(), ...Object.keys(properties)])) {
      if (fields.has(key) && properties[key]) compare(properties[key], fields.get(key));
      else differences.add(key);
    }
  };
  compare(toStructural(jobTemplate, 'spec'), 'V1JobTemplateSpec');
  expect([...differences].sort().join(' ')).toBe(
    'awsElasticBlockStore azureDisk azureFile cephfs cinder ephemeralContainers flexVolume flocker gcePersistentDisk ' +
      'gitRepo glusterfs photonPersistentDisk portworxVolume quobyte rbd scaleIO storageos vsphereVolume',
  );
});
