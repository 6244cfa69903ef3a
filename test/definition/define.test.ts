import { expect, test } from 'vitest';
import * as z from 'zod';
import { defineFunction } from '../../shared/index.ts';

const resource = { group: 'example.com', version: 'v1', kind: 'Proxy', spec: z.object({}) };
const define = (changes) => defineFunction({ name: 'proxy', resource, reconcile() {}, ...changes });
const deployment = { apiVersion: 'apps/v1', kind: 'Deployment' };

test('what is left out takes its default', () => {
  const fn = define({
    owns: [deployment, { apiVersion: 'v1', kind: 'Namespace' }],
    reads: [{ apiVersion: 'a.io/v1', kind: 'Mesh' }],
  });
  expect(fn).toMatchObject({
    resource: { own: true, apiVersion: 'example.com/v1', plural: 'proxies', namespaced: true },
    owns: [
      { plural: 'deployments', namespaced: true, anywhere: false },
      { plural: 'namespaces', namespaced: false },
    ],
    reads: [{ plural: 'meshes', namespaced: true, labels: {}, patch: false, delete: false }],
    rbac: [],
    settings: { timeoutMs: 60_000, concurrency: 16, minScale: 0, env: {}, secrets: [] },
  });
});

test("someone else's kind is named by apiVersion", () => {
  const { resource: parent } = define({ resource: { apiVersion: 'v1', kind: 'Namespace', labels: { team: 'a' } } });
  expect(parent).toEqual({
    own: false,
    apiVersion: 'v1',
    kind: 'Namespace',
    plural: 'namespaces',
    namespaced: false,
    labels: { team: 'a' },
  });
});

test('settings are kept', () => {
  const env = { MODE: 'fast', TOKEN: { secret: 'api', key: 'token' } };
  const resources = { limits: { cpu: 1, memory: '128Mi' } };
  const { settings } = define({ settings: { timeout: '2m', env, resources, maxScale: 3 } });
  expect(settings).toMatchObject({ timeoutMs: 120_000, env, resources, maxScale: 3 });
});

test.each([
  [{ reconsile() {} }, 'reconsile is unknown. Did you mean reconcile?'],
  [{ reconcile: undefined }, 'reconcile is missing. Give a function.'],
  [{ name: 'My_App' }, 'name is "My_App". Give up to 40 lower-case'],
  [{ name: 'a'.repeat(41) }, 'Give up to 40'],
  [{ resource: { ...resource, group: 'example' } }, 'resource.group is "example". Give a domain'],
  [{ resource: { ...resource, kind: 'proxy' } }, 'resource.kind is "proxy"'],
  [{ resource: { ...resource, spec: { a: z.string() } } }, 'resource.spec is an object. Give a zod 4 schema'],
  [{ resource: { ...resource, apiVersion: 'example.com/v1' } }, 'give group and version instead'],
  [{ resource: { ...resource, alsoServed: ['v1'] } }, 'repeats the version v1'],
  [{ resource: { apiVersion: 'v1', kind: 'Pod', labels: { a: 'b,c' } } }, '"a=b,c", which is not a valid label'],
  [{ owns: deployment }, 'owns is an object. Give a list.'],
  [{ owns: [{ apiVersion: 'apps', kind: 'Deployment' }] }, 'owns[0].apiVersion is "apps"'],
  [{ owns: [deployment, { ...deployment, apiVersion: 'apps/v2' }] }, 'owns names Deployment twice'],
  [{ owns: [{ ...deployment, scope: 'Cluster' }] }, 'another plural or scope'],
  [{ owns: [{ ...deployment, patch: true }] }, 'owns[0].patch is unknown. The choices are'],
  [{ rbac: [{ apiGroups: [''], resources: ['pods/*'], verbs: ['get'] }] }, 'rbac[0].resources[0] is "pods/*"'],
  [{ rbac: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'], resourceNames: [] }] }, 'needs at least one entry'],
  [{ settings: { timeout: 30 } }, 'settings.timeout is 30'],
  [{ settings: { concurrency: 0 } }, 'settings.concurrency is 0'],
  [{ settings: { minScale: 2, maxScale: 1 } }, 'minScale is above maxScale'],
  [{ settings: { env: { NODE: { fieldRef: 'nodeName' } } } }, 'settings.env.NODE.fieldRef is "nodeName"'],
  [{ settings: { tolerations: [{ efect: 'NoSchedule' }] } }, 'efect is unknown. Did you mean effect?'],
  [{ settings: { volumes: [{ name: 'a' }] } }, 'volumes[0] needs a name and one source'],
  [{ settings: { volumes: [{ name: 'a', emptyDir: {} }] } }, 'volumeMounts does not mount a'],
  [{ settings: { volumeMounts: [{ name: 'a', mountPath: '/a' }] } }, 'volumes lacks a'],
  [{ settings: { volumeMounts: [{ name: 'a', mountPath: '/app/' }] } }, 'would hide the code'],
  [{ settings: { env: { PORT: '80' } } }, 'a key of settings.env is "PORT"'],
  [{ settings: { resources: { limits: { memory: '1GB' } } } }, 'settings.resources.limits.memory is "1GB"'],
])('mistake %# is refused by name', (changes, message) => {
  expect(() => define(changes)).toThrow(
    expect.objectContaining({ name: 'UsageError', message: expect.stringContaining(message) }),
  );
});
