import { once } from 'node:events';
import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { createAdaptorServer } from '@hono/node-server';
import type { App } from './app.ts';

export interface Listener {
  port: number;
  /** Resolves once the answers under way have been sent. */
  close(): Promise<void>;
}

interface DenoServing {
  serve(options: object, handler: App['fetch']): { addr: { port: number }; shutdown(): Promise<void> };
}

// Longer than the proxy in front keeps an idle connection, or it could send an event down one that we are closing.
const KEEP_ALIVE_MS = 650_000;

export async function listen(
  { fetch }: Pick<App, 'fetch'>,
  port: number,
  hostname: string | undefined,
): Promise<Listener> {
  const deno = (globalThis as { Deno?: DenoServing }).Deno;
  if (deno) {
    // Deno Deploy finds the server only through `Deno.serve`.
    const server = deno.serve({ port, hostname, onListen: () => {} }, fetch);
    return { port: server.addr.port, close: () => server.shutdown() };
  }
  const server = createAdaptorServer({ fetch }) as Server;
  server.keepAliveTimeout = KEEP_ALIVE_MS;
  await once(server.listen({ port, host: hostname, backlog: 4096 }), 'listening');
  return {
    port: (server.address() as AddressInfo).port,
    async close() {
      const closing = setInterval(() => server.closeIdleConnections(), 20);
      await once(server.close(), 'close');
      clearInterval(closing);
    },
  };
}
