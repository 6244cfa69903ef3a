// The watcher's process, which a ContainerSource runs. It is a bundle of its own, so no function loads it.

import { setMaxListeners } from 'node:events';
import { bodyLimit } from 'hono/body-limit';
import { Hono } from 'hono/tiny';
import { Sink } from '../events/sink.ts';
import {
  ALL_NAMESPACES,
  FUNCTIONS_VARIABLE,
  NAMESPACES_VARIABLE,
  type WatchedFunction,
} from '../hosts/watcher/watched-function.ts';
import { Watcher, type WatcherOptions } from '../hosts/watcher/watcher.ts';
import { KubeClient } from '../kube/client.ts';
import { Connection } from '../kube/connection.ts';
import { messageOf } from '../kube/errors.ts';
import type { Environment } from '../kube/proxy.ts';
import { createLog } from '../telemetry/log.ts';
import type { App } from './app.ts';
import { readConfig, readPort } from './config.ts';
import { listen } from './listen.ts';

/** One for each function. None without a sink: Knative may start a pod before its SinkBinding, and then replaces it. */
export function startWatchers(
  env: Environment,
  options: Omit<WatcherOptions, 'sink' | 'extensions' | 'watched'>,
): Watcher[] {
  const { sink: address, extensions } = readConfig(env);
  if (!address) return [];
  const sink = new Sink(address);
  setMaxListeners(0, options.signal);
  options.signal.addEventListener('abort', () => sink.close());
  const namespaces = env[NAMESPACES_VARIABLE] || ALL_NAMESPACES;
  const watched = namespaces === ALL_NAMESPACES ? undefined : namespaces.split(',');
  return (JSON.parse(env[FUNCTIONS_VARIABLE] ?? '[]') as WatchedFunction[]).map((fn) => {
    const log: WatcherOptions['log'] = (entry) => options.log({ function: fn.name, ...entry });
    return new Watcher(fn, { ...options, sink, extensions, watched, log });
  });
}

// A ping or a sweep's reply is a few dozen bytes.
const MAX_BODY_BYTES = 4096;

/** Health, and for each function the events by which its watcher decides on sweeps. At worst, a forged one costs a sweep. */
export function serveWatchers(watchers: readonly Watcher[]): App['fetch'] {
  const app = new Hono();
  app.get('/health/liveness', (c) => c.text('ok'));
  app.get('/health/readiness', (c) => {
    const problem =
      watchers.length > 0 ? watchers.map((each) => each.whyUnready()).find(Boolean) : 'K_SINK is not set yet.';
    return problem ? c.text(problem, 503) : c.text('ok');
  });
  app.use(bodyLimit({ maxSize: MAX_BODY_BYTES }));
  for (const watcher of watchers) {
    app.post(`/functions/${watcher.functionName}`, async (c) => {
      await watcher.handle(c.req.header(), await c.req.text());
      return c.body(null, 204);
    });
  }
  app.onError((error, c) => c.text(messageOf(error).slice(0, 200), 400));
  return (request) => app.fetch(request);
}

export async function main(env: Environment = process.env): Promise<void> {
  const log = createLog(env);
  const client = new KubeClient(await Connection.open({}, env));
  const watchers = startWatchers(env, { client, log, signal: new AbortController().signal });
  const { port } = await listen({ fetch: serveWatchers(watchers) }, readPort(env), env.HOST || undefined);
  log({ level: 'info', message: `Listening on port ${port}.` });
  // What is unsent is not waited for: its successor's first list is followed by a sweep.
  process.once('SIGTERM', () => process.exit(0));
}
