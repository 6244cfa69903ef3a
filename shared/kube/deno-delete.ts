// Before 2.7.14, Deno's `node:https` sends no body with a DELETE, and the server waits for it. Without a content-length
// the request ends, but the object is deleted whatever the preconditions were. `fetch` does send the body.
import type { Connection, Session } from './connection.ts';

interface DenoFetching {
  version: { deno: string };
  createHttpClient(options: object): unknown;
}

const deno = (globalThis as { Deno?: DenoFetching }).Deno;

export const dropsDeleteBody = !!deno && deno.version.deno.localeCompare('2.7.14', 'en', { numeric: true }) < 0;

/** Each lasts as long as the pool that has the same certificates. */
const clients = new WeakMap<Session['agent'], unknown>();

/** What `fetch` takes as `client`. */
export function denoClientOf({ proxy }: Connection, { agent, tls }: Session): unknown {
  if (!clients.has(agent)) {
    const options = {
      caCerts: tls.ca ? [String(tls.ca)] : [],
      cert: tls.cert?.toString(),
      key: tls.key?.toString(),
      proxy: proxy && { url: proxy.href },
    };
    clients.set(agent, deno?.createHttpClient(options));
  }
  return clients.get(agent);
}
