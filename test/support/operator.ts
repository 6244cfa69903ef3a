import { randomUUID } from 'node:crypto';
import { defineFunction } from 'stillpoint';
import * as z from 'zod';
import { crdOf } from '../../shared/definition/crd.ts';
import { KubeClient } from '../../shared/kube/client.ts';
import { conditionOf, refOf } from '../../shared/kube/objects.ts';
import { createApp } from '../../shared/runtime/app.ts';

export const TYPES = {
  ConfigMap: 'v1',
  Secret: 'v1',
  Service: 'v1',
  ServiceAccount: 'v1',
  Namespace: 'v1',
  PersistentVolumeClaim: 'v1',
  Pod: 'v1',
  Deployment: 'apps/v1',
  StatefulSet: 'apps/v1',
  DaemonSet: 'apps/v1',
  Job: 'batch/v1',
  CronJob: 'batch/v1',
  NetworkPolicy: 'networking.k8s.io/v1',
  PodDisruptionBudget: 'policy/v1',
  Role: 'rbac.authorization.k8s.io/v1',
  RoleBinding: 'rbac.authorization.k8s.io/v1',
  Lease: 'coordination.k8s.io/v1',
  Event: 'v1',
};

export const kind = (name, extra = {}) => ({ apiVersion: TYPES[name], kind: name, ...extra });
export const object = (type, name, fields = {}) => ({
  ...kind(type),
  ...fields,
  metadata: { name, ...fields.metadata },
});
export const configMap = (name, data = {}, fields = {}) => object('ConfigMap', name, { data, ...fields });
export const service = (name, spec = {}) => object('Service', name, { spec: { ports: [{ port: 80 }], ...spec } });

export function workload(type, name, { container = {}, pod = {}, spec = {}, ...fields } = {}) {
  const labels = { app: name };
  const podSpec = { containers: [{ name: 'app', image: 'example.com/app:1', ...container }], ...pod };
  const base =
    type === 'Job'
      ? { template: { spec: { restartPolicy: 'Never', ...podSpec } } }
      : { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: podSpec } };
  return object(type, name, {
    spec: { ...base, ...(type === 'StatefulSet' && { serviceName: name }), ...spec },
    ...fields,
  });
}

export const THING = {
  group: 'test.stillpoint.dev',
  version: 'v1',
  kind: 'Thing',
  spec: z.record(z.string(), z.unknown()),
};
const OWNED = Object.keys(TYPES).filter((name) => !['Namespace', 'Lease', 'Event', 'Pod'].includes(name));

/** A function for Things. Unless told otherwise, it returns the result that a Thing's spec holds as JSON. */
export const thingFunction = (overrides = {}) =>
  defineFunction({
    name: 'things',
    resource: THING,
    owns: OWNED.map((name) => kind(name)),
    reconcile: ({ parent }) => JSON.parse(parent.spec.result ?? '{"children":[]}'),
    ...overrides,
  });

export const installThings = (cluster) => cluster.installCrd(crdOf(thingFunction()));

/** Time moves only when told to, or when a timer is held. */
export function manualClock(start = Date.UTC(2030, 0, 1, 0, 0, 0, 123)) {
  const clock = {
    time: start,
    now: () => clock.time,
    sleep: async (ms) => clock.advance(ms),
    advance(ms) {
      clock.time += ms;
    },
  };
  return clock;
}

export function cloudEvent(type, data, headers = {}) {
  const attributes = { 'ce-specversion': '1.0', 'ce-id': randomUUID(), 'ce-source': 'test', 'ce-type': type };
  return {
    headers: { ...attributes, ...(data && { 'content-type': 'application/json' }), ...headers },
    body: data && JSON.stringify(data),
  };
}

export const refEvent = (live, operation = 'update') =>
  cloudEvent(`dev.knative.apiserver.ref.${operation}`, refOf(live));
export const resourceEvent = (live, operation = 'update') =>
  cloudEvent(`dev.knative.apiserver.resource.${operation}`, live);
export const sweepEvent = () => cloudEvent('dev.knative.sources.ping');

/** One instance of a function with nothing in memory, as after a cold start. */
export function startInstance(fn, { client }, { env = {}, ...options } = {}) {
  const logs = [];
  const app = createApp(fn, {
    client: new KubeClient(client.connection),
    env,
    log: (entry) => logs.push(entry),
    ...options,
  });
  async function send({ headers, body }) {
    const response = await app.fetch(
      new Request('http://function/', { method: 'POST', headers, body, duplex: 'half' }),
    );
    const text = await response.text();
    const answered = Object.fromEntries(response.headers);
    const reply = answered['ce-type'] ? { headers: answered, body: text } : undefined;
    return { status: response.status, headers: answered, text, reply };
  }
  return { app, logs, send, notify: (live, operation) => send(refEvent(live, operation)) };
}

/** A parent in a namespace of its own. Every reconcile is made by a new instance, through the proxy. */
export async function scene(cluster, proxy, fn = thingFunction(), options = {}) {
  const { client } = cluster;
  const namespace = await cluster.namespace();
  const { apiVersion, kind: parentKind, namespaced } = fn.resource;
  const parentRef = {
    apiVersion,
    kind: parentKind,
    ...(namespaced ? { namespace, name: 'parent' } : { name: namespace }),
  };
  const ref = (type, name) => ({ ...(typeof type === 'string' ? kind(type) : type), namespace, name });
  const self = {
    namespace,
    parentRef,
    parent: () => client.get(parentRef),
    get: (type, name) => client.get(ref(type, name)),
    given: (wanted, manager = 'someone-else') =>
      client.create({ ...wanted, metadata: { namespace, ...wanted.metadata } }, { manager }),
    allowAdoption: (live) =>
      client.patch(refOf(live), { metadata: { annotations: { 'stillpoint.dev/adopt': `${namespace}/parent` } } }),
    tamper: (type, name, patch, manager = 'kubectl-edit') => client.patch(ref(type, name), patch, { manager }),
    setStatus: (type, name, status) => client.patch(ref(type, name), { status }, { subresource: 'status' }),
    remove: async (type, name) => client.delete(await self.get(type, name)),
    events: () => client.list(kind('Event'), { namespace }),
    instance: () => startInstance(fn, proxy, options),

    async setSpec(spec) {
      if (await self.parent()) return client.patch(parentRef, [{ op: 'add', path: '/spec', value: spec }]);
      return client.create({
        apiVersion,
        kind: parentKind,
        metadata: { namespace: parentRef.namespace, name: parentRef.name },
        spec,
      });
    },

    async send(event) {
      const from = proxy.requests.length;
      const instance = self.instance();
      const answer = await instance.send(event);
      const requests = proxy.requests.slice(from);
      const parent = await self.parent();
      const writes = requests.filter(({ write }) => write);
      const condition = (type) => parent && conditionOf(parent, type);
      return {
        ...answer,
        logs: instance.logs,
        requests,
        writes,
        childWrites: writes.filter(({ path }) => !/\/(status|events|leases)(\/|$)|\/things\//.test(path)),
        parent,
        synced: condition('Synced'),
        ready: condition('Ready'),
        stalled: condition('Stalled'),
        condition,
      };
    },

    reconcile: () => self.send(cloudEvent('dev.knative.apiserver.ref.update', parentRef)),

    async want(spec) {
      await self.setSpec(spec);
      return self.reconcile();
    },

    /** For the default function. */
    desire: (children, rest = {}) => self.want({ result: JSON.stringify({ children, ...rest }) }),
  };
  return self;
}

export function customResourceDefinition(name, spec) {
  const plural = `${name.toLowerCase()}s`;
  const preserved = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
  const schema = { openAPIV3Schema: { type: 'object', properties: { spec: spec ?? preserved, status: preserved } } };
  const [group, version] = ['kinds.stillpoint.dev', 'v1'];
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind: name, plural },
      versions: [{ name: version, served: true, storage: true, schema }],
    },
  };
}

export const customKind = (name) => ({ apiVersion: 'kinds.stillpoint.dev/v1', kind: name });
