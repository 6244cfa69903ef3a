// The watcher's process, which a ContainerSource runs. It is a bundle of its own, so no function loads it.

import { setMaxListeners } from 'node:events';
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
import type { Environment } from '../kube/proxy.ts';
import { createLog } from '../telemetry/log.ts';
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

export async function main(env: Environment = process.env): Promise<void> {
  const log = createLog(env);
  const client = new KubeClient(await Connection.open({}, env));
  const watchers = startWatchers(env, { client, log, signal: new AbortController().signal });
  const fetch = ({ url }: Request): Response => {
    const problem = env.K_SINK ? watchers.map((each) => each.whyUnready()).find(Boolean) : 'K_SINK is not set yet.';
    return problem && url.endsWith('/health/readiness') ? new Response(problem, { status: 503 }) : new Response('ok');
  };
  const { port } = await listen({ fetch }, readPort(env), env.HOST || undefined);
  log({ level: 'info', message: `Listening on port ${port}.` });
  // What is unsent is not waited for: its successor's first list is followed by a sweep.
  process.once('SIGTERM', () => process.exit(0));
}
