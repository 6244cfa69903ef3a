import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import https from 'node:https';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll } from 'vitest';
import { ALARM_OFF, ALARM_TEST } from '../../../shared/definition/names.ts';
import {
  ACCOUNT,
  DEPLOYMENT,
  INSTALL_ORDER,
  isKnative,
  PING_SOURCE,
  SERVICE,
} from '../../../shared/deploy/installed-kinds.ts';
import { pluralOf } from '../../../shared/kube/builtin-kinds.ts';
import { hasLabels } from '../../../shared/kube/labels.ts';
import { groupOf, refOf, type TypeRef } from '../../../shared/kube/objects.ts';
import type { TestCluster } from '../../support/cluster.ts';

const KNATIVE_KINDS = INSTALL_ORDER.filter(isKnative);

/** A CRD that keeps whatever it is given. */
export const openCrd = (type: TypeRef, plural = pluralOf(type.kind)) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${plural}.${groupOf(type)}` },
  spec: {
    group: groupOf(type),
    scope: 'Namespaced',
    names: { kind: type.kind, plural },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        subresources: { status: {} },
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
});

const WEBHOOK = {
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'MutatingWebhookConfiguration',
  name: 'knative',
};
const BINDING_LAG_MS = 700;
const SINK = { name: 'K_SINK', value: 'http://127.0.0.1:1/' };

/** Knative's webhooks for a Service: a dry run needs the pod's account, and a SinkBinding counts only after a moment. */
async function startWebhook(cluster: TestCluster, isBound: (service) => boolean) {
  const review = async ({ uid, object, dryRun }) => {
    const { serviceAccountName: name, containers } = object.spec.template.spec;
    if (dryRun && !(await cluster.client.get({ ...ACCOUNT, namespace: object.metadata.namespace, name })))
      return { uid, allowed: false, status: { message: `serviceaccount "${name}" not found` } };
    if (!isBound(object) || hasSink(containers)) return { uid, allowed: true };
    return { uid, allowed: true, patchType: 'JSONPatch', patch: btoa(JSON.stringify(BIND)) };
  };
  const cert = readFileSync(cluster.embedded.access.caFile);
  const key = readFileSync(cluster.embedded.access.caFile.replace(/crt$/, 'key'));
  const server = https.createServer({ cert, key }, async (request, response) => {
    const { apiVersion, kind, request: asked } = await json(request);
    response.end(JSON.stringify({ apiVersion, kind, response: await review(asked) }));
  });
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { name, ...type } = WEBHOOK;
  const webhook = {
    name: 'services.serving.knative.dev',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    timeoutSeconds: 30,
    clientConfig: { url: `https://127.0.0.1:${server.address().port}`, caBundle: cert.toString('base64') },
    rules: [
      { operations: ['CREATE', 'UPDATE'], apiGroups: [groupOf(SERVICE)], apiVersions: ['v1'], resources: ['services'] },
    ],
  };
  await cluster.client.apply({ ...type, metadata: { name }, webhooks: [webhook] });
  return async () => {
    await cluster.client.delete(await cluster.client.get(WEBHOOK));
    server.close().closeAllConnections();
  };
}

const BIND = [{ op: 'add', path: '/spec/template/spec/containers/0/env/-', value: SINK }];
const hasSink = ([{ env }]) => env.some(({ name }) => name === SINK.name);

/** A source's pod. The source is Ready all the while that this rolls. */
const adapterOf = ({ apiVersion, kind, metadata: { namespace, name, uid, generation } }) => ({
  ...DEPLOYMENT,
  metadata: {
    namespace,
    name: `adapter-${name}`,
    ownerReferences: [{ apiVersion, kind, name, uid, controller: true }],
  },
  spec: {
    selector: { matchLabels: { name } },
    template: {
      metadata: { labels: { name } },
      spec: { containers: [{ name: 'adapter', image: `adapter:${generation}` }] },
    },
  },
});

/** Stands in for Knative's controllers and webhooks: it installs their kinds, and marks each object Ready. */
export function useKnativeControllers(cluster: TestCluster) {
  const controllers = {
    /** By namespace, the conditions to report for Services in place of Ready. */
    serviceConditions: new Map<string, object[]>(),
    /** In these namespaces a source has a Deployment, which the test must mark ready. */
    slowAdapters: new Set<string>(),
    /** In these, no event reaches a function. */
    deaf: new Set<string>(),
    /** Each schedule that a PingSource has had, from when it was marked Ready until it was found gone. */
    schedules: new Map<string, { namespace: string; name: string; schedule: string; from: Date; to?: Date }>(),
  };
  let running: Promise<void>;
  let stopWebhook: () => Promise<void>;
  let stopped = false;
  /** What a function would set its alarm to again, from its parents. */
  const dues = new Map<string, string>();
  const bindings = new Map<string, { namespace: string; labels: object; from: number }>();
  const isBound = ({ metadata }) =>
    [...bindings.values()].some(
      ({ namespace, labels, from }) =>
        namespace === metadata.namespace && hasLabels(metadata.labels, labels) && from < Date.now(),
    );
  const keyOf = ({ metadata }) => `${metadata.uid}/${metadata.generation}`;

  async function reconcile(object) {
    const { namespace, name, generation } = object.metadata;
    const ready = [{ type: 'Ready', status: 'True' }];
    const conditions = (object.kind === 'Service' && controllers.serviceConditions.get(namespace)) || ready;
    const extra = { Service: { latestReadyRevisionName: name }, SinkBinding: { sinkUri: SINK.value } }[object.kind];
    const status = { observedGeneration: generation, conditions, ...extra };
    if (object.kind === 'SinkBinding' && !bindings.has(keyOf(object))) {
      const labels = object.spec.subject.selector.matchLabels;
      bindings.set(keyOf(object), { namespace, labels, from: Date.now() + BINDING_LAG_MS });
    }
    // A Service that was admitted too soon is patched, and its containers are then another manager's.
    if (object.kind === 'Service' && isBound(object) && !hasSink(object.spec.template.spec.containers))
      return cluster.client.patchUnchanged(object, BIND, { manager: 'webhook' });
    if (object.spec?.schedule && object.spec.schedule !== ALARM_TEST)
      dues.set(object.metadata.uid, object.spec.schedule);
    if (object.spec?.schedule === ALARM_TEST && !controllers.deaf.has(namespace))
      return cluster.client.patch(
        refOf(object),
        { spec: { schedule: dues.get(object.metadata.uid) ?? ALARM_OFF } },
        { manager: 'function' },
      );
    if (object.kind === 'ApiServerSource' && controllers.slowAdapters.has(namespace))
      await cluster.client.apply(adapterOf(object));
    const current = object.status;
    if (object.kind === PING_SOURCE.kind && !controllers.schedules.has(keyOf(object))) {
      controllers.schedules.set(keyOf(object), { namespace, name, schedule: object.spec.schedule, from: new Date() });
    }
    if (current?.observedGeneration !== generation || current.conditions[0].status !== conditions[0].status) {
      await cluster.client.replace({ ...object, status }, { subresource: 'status', manager: 'knative' });
    }
  }

  beforeAll(async () => {
    await Promise.all(KNATIVE_KINDS.map((type) => cluster.installCrd(openCrd(type))));
    stopWebhook = await startWebhook(cluster, isBound);
    running = (async () => {
      while (!stopped) {
        const objects = await Promise.all(KNATIVE_KINDS.map((type) => cluster.client.list(type)));
        const present = objects.flat().map(keyOf);
        for (const [key, seen] of controllers.schedules) if (!present.includes(key)) seen.to ??= new Date();
        // An object that has moved on is met again in the next round.
        await Promise.allSettled(objects.flat().map(reconcile));
        await sleep(200);
      }
    })();
  });
  afterAll(async () => {
    stopped = true;
    await running;
    await stopWebhook();
  });
  return controllers;
}
