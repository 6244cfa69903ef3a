import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { afterEach, expect, test } from 'vitest';
import { conditionOf, refOf } from '../../shared/kube/objects.ts';
import { useCluster } from '../support/cluster.ts';
import { cloudEvent, refEvent } from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';
import { useSink } from '../support/sink.ts';
import { until } from '../support/until.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);
const collector = useSink();
const processes = [];
afterEach(() => {
  for (const child of processes.splice(0)) child.kill('SIGKILL');
});

const website = (name) => ({
  apiVersion: 'website.stillpoint.dev/v1alpha1',
  kind: 'Website',
  metadata: { namespace: 'default', name },
  spec: { html: 'hi' },
});

async function serve(args = [], env = {}, file = 'functions/website') {
  const child = spawn(process.execPath, ['bin/stillpoint.js', 'serve', file, ...args], {
    env: { ...process.env, HOST: '127.0.0.1', PORT: '0', KUBECONFIG: proxy.kubeconfig, ...env },
  });
  processes.push(child);
  let output = '';
  child.stdout.on('data', (chunk) => {
    output += chunk;
  });
  const url = `http://127.0.0.1:${await until(() => /port (\d+)/.exec(output)?.[1])}`;
  const logs = () =>
    output
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
  return { child, url, logs, send: (event) => fetch(url, { method: 'POST', duplex: 'half', ...event }) };
}

test('without its CRD it stays up and says so, and --install-crd installs it', async () => {
  const early = await serve();
  await until(() => early.logs().some(({ message }) => message.includes('websites.website.stillpoint.dev')));
  expect((await early.send(refEvent(website('a')))).status).toBe(503);
  expect((await fetch(`${early.url}/health/readiness`)).status).toBe(200);
  expect(proxy.writes).toEqual([]);

  await serve(['--install-crd']);
  expect((await early.send(refEvent(await cluster.client.create(website('a'))))).status).toBe(204);
  expect(conditionOf((await cluster.client.list(website('a')))[0], 'Synced').status).toBe('True');
});

test('with --target kubernetes it reconciles without being sent an event', async () => {
  await serve(['--install-crd', '--target', 'kubernetes']);
  const { apiVersion, kind, metadata } = await cluster.client.create(website('watched'));
  const ref = { apiVersion, kind, namespace: metadata.namespace, name: metadata.name };
  await until(async () => conditionOf(await cluster.client.get(ref), 'Synced')?.status === 'True');
});

test('an oversized body is refused on a real socket, and the process carries on', async () => {
  const instance = await serve();
  const { headers } = cloudEvent('big', {});
  const body = new Blob([Buffer.alloc(5 * 2 ** 20, ' ')]);
  expect((await instance.send({ headers, body })).status).toBe(413);
  expect((await instance.send({ headers, body: body.stream() })).status).toBe(413);
  expect((await instance.send(cloudEvent('small'))).status).toBe(204);
});

test('SIGTERM lets the work under way finish, refuses more, and sends its spans before exiting 0', async () => {
  const instance = await serve(['--install-crd'], { OTEL_EXPORTER_OTLP_ENDPOINT: collector.url });
  const exited = once(instance.child, 'exit');
  const event = refEvent(await cluster.client.create(website('b')));
  let refused = 0;
  proxy.intercept = async ({ path }) => {
    if (!path.endsWith('/status')) return;
    instance.child.kill('SIGTERM');
    await until(async () => (await fetch(`${instance.url}/health/readiness`)).status === 503);
    refused = (await instance.send(event)).status;
  };
  const [traceId, parentSpanId] = ['c'.repeat(32), 'd'.repeat(16)];
  const { status } = await instance.send({
    ...event,
    headers: { ...event.headers, traceparent: `00-${traceId}-${parentSpanId}-01` },
  });
  expect([status, refused, await exited]).toEqual([204, 503, [0, null]]);

  const [span] = JSON.parse(collector.received[0].body).resourceSpans[0].scopeSpans[0].spans;
  expect(span).toMatchObject({ name: 'reconcile Website', traceId, parentSpanId });
  expect(proxy.writes.at(-1).headers.traceparent).toBe(`00-${traceId}-${span.spanId}-01`);
});

test.each(['knative', 'kubernetes'])("on %s, one parent's stray errors stop no other", async (target) => {
  const instance = await serve(['--install-crd', '--target', target], {}, 'test/runtime/careless.ts');
  const namespace = await cluster.namespace();
  const reconciled = async (name) => {
    const parent = await cluster.client.create({
      apiVersion: 'example.com/v1',
      kind: 'Careless',
      metadata: { namespace, name },
      spec: {},
    });
    if (target === 'knative') await instance.send(refEvent(parent));
    await until(async () => conditionOf(await cluster.client.get(refOf(parent)), 'Synced')?.status === 'True');
  };
  await reconciled('stray');
  const isLogged = (text) => instance.logs().some(({ message }) => message.endsWith(text));
  await until(() => ['in a timer', 'in an event', 'in a promise'].every(isLogged));
  await reconciled('well');
  expect(instance.child.exitCode).toBeNull();
});
