import { readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import * as z from 'zod';
import { customKindsIn } from '../../shared/cli/types/custom-kinds.ts';
import { parseManifests } from '../../shared/files/read-manifests.ts';
import { defineFunction, kindOf } from '../../shared/index.ts';
import { useFolder } from './support.ts';

const CRDS = readFileSync(path.join(import.meta.dirname, 'fixtures/crds.yaml'), 'utf8');
const { write, stillpoint } = useFolder();
const kindsIn = (text) => customKindsIn(parseManifests(text, 'crds.yaml'));

test('the constants serve as resource, in owns and as children, with their plural and scope', async () => {
  const { stdout: module } = await stillpoint(['types', '-'], { input: CRDS });
  expect(module).toContain('plural: "geese"');
  write('zoo.ts', module);
  write(
    'index.ts',
    `import { defineFunction } from 'stillpoint';
    import * as zoo from './zoo.ts';
    export default defineFunction({ name: 'keeper', resource: zoo.Goose, owns: [{ ...zoo.Array, anywhere: true }],
      reconcile: () => ({ children: [{ ...zoo.Array, metadata: { name: 'flock' }, size: 1 }] }) });`,
  );
  const input = '{ apiVersion: zoo.example.com/v1, kind: Goose, metadata: { name: a }, spec: { pond: p } }';
  const { metadata, ...child } = parse((await stillpoint(['render', 'index.ts', '-f', '-'], { input })).stdout);
  expect(child).toEqual({ apiVersion: 'zoo.example.com/v1', kind: 'Array', size: 1 });
  expect(metadata).not.toHaveProperty('namespace');
});

test('a CRD that is given twice counts once, and a stored version that is not served is passed over', () => {
  expect(kindsIn(`${CRDS}---\n${CRDS}`)).toEqual(kindsIn(CRDS));
  expect(kindsIn(CRDS.replace('served: true', 'served: false'))[1].apiVersion).toBe('zoo.example.com/v2alpha1');
});

test.each([
  [CRDS.split('---')[0], 'None of the objects is a CustomResourceDefinition.'],
  [CRDS.replace('k8s.io/v1', 'k8s.io/v1beta1'), /^crds.yaml:\d+: apiVersion: .*"apiextensions.k8s.io\/v1"/],
  [CRDS.replace('type: boolean', 'type: bool'), 'openAPIV3Schema.properties.status.properties.fed.type: '],
  [CRDS.replace('kind: Goose', 'kind: Grey-Goose'), 'spec.names.kind is "Grey-Goose"'],
  [CRDS.replace('kind: Array', 'kind: Goose'), 'define Goose differently'],
  [CRDS.replaceAll('served: true', 'served: false'), 'no version of Goose is served'],
])('a mistake in a CRD is named: %#', (text, message) => {
  expect(() => kindsIn(text)).toThrow(message);
});

test("kindOf gives another function's kind, and refuses the function itself", () => {
  const resource = { group: 'a.example', version: 'v2', kind: 'Policy', scope: 'Cluster', spec: z.object({}) };
  expect(kindOf(resource)).toEqual({
    apiVersion: 'a.example/v2',
    kind: 'Policy',
    plural: 'policies',
    scope: 'Cluster',
  });
  expect(() => kindOf(defineFunction({ name: 'a', resource, reconcile() {} }))).toThrow('must be the `resource`');
});
