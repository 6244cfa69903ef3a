import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { useCluster } from '../support/cluster.ts';
import { useFolder } from './support.ts';

const { write, stillpoint } = useFolder();
const cluster = useCluster();

write(
  'index.ts',
  `import { defineFunction, defineOperator } from 'stillpoint';
  import * as z from 'zod';
  const making = (name, resource) => defineFunction({
    name,
    resource,
    owns: [{ apiVersion: 'v1', kind: 'ConfigMap' }],
    reconcile: () => ({ children: [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name } }] }),
  });
  const own = (kind) => ({ group: 'example.com', version: 'v1', kind, spec: z.object({}) });
  const account = (label) => ({ apiVersion: 'v1', kind: 'ServiceAccount', labels: { [label]: 'yes' } });
  export default defineOperator({
    name: 'all',
    functions: [making('note', own('Note')), making('memo', own('Memo')), making('red', account('red')), making('big', account('big'))],
  });`,
);
const parents = [
  { apiVersion: 'example.com/v1', kind: 'Memo', metadata: { name: 'a' }, spec: {} },
  { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'a', labels: { red: 'yes', big: 'yes' } } },
];
const input = parents.map((parent) => JSON.stringify(parent)).join('\n');
const objectsIn = ({ stdout }) => parseAllDocuments(stdout).map((document) => document.toJS());

test('render gives each resource to every function of an operator that reconciles it', async () => {
  const children = objectsIn(await stillpoint(['render', '.', '-f', '-'], { input }));
  expect(children.map(({ metadata }) => metadata.labels['stillpoint.dev/function'])).toEqual(['memo', 'red', 'big']);
});

test("crd prints an operator's own kinds, and plan covers those that are installed", async () => {
  const crds = objectsIn(await stillpoint(['crd', '.']));
  expect(crds.map(({ spec }) => spec.names.kind)).toEqual(['Note', 'Memo']);
  await cluster.installCrd(crds[1]);
  const namespace = await cluster.namespace();
  for (const parent of parents) await cluster.client.create({ ...parent, metadata: { ...parent.metadata, namespace } });
  expect(await stillpoint(['plan', '.'], { env: { KUBECONFIG: cluster.kubeconfig } })).toEqual({
    code: 1,
    stdout: expect.stringContaining('3 resources checked: 3 to create.'),
    stderr: expect.stringMatching(/^note is left out/),
  });
});
