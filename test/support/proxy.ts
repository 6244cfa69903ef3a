import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import type { AddressInfo } from 'node:net';
import path from 'node:path';
import { pipeline, type Transform } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { afterAll, beforeAll, beforeEach } from 'vitest';
import { KubeClient } from '../../shared/kube/client.ts';
import { writeKubeconfig } from '../../shared/local/cluster/write-kubeconfig.ts';
import type { TestCluster } from './cluster.ts';

export interface Recorded {
  method: string;
  /** The path with its query. */
  url: string;
  /** The path alone. */
  path: string;
  headers: http.IncomingHttpHeaders;
  /** Parsed, if it is JSON. */
  body: unknown;
  dryRun: boolean;
  /** Not a GET and not a dry run. */
  write: boolean;
  /** The answer's code, once there is one. */
  code?: number;
}

export type Fault =
  /** Answers in the server's place: with `text` as it is, or else with a Status that has the fields in `status`. */
  | { code: number; status?: object; text?: string; headers?: Record<string, string> }
  /** Drops the connection. The server sees nothing. */
  | 'reset'
  /** Never answers. The server sees nothing. */
  | 'hang'
  /** The server handles the request, and then the connection drops. */
  | 'lose-reply';

/** Return nothing to let the request pass. It waits for as long as the hook does, which is how to delay it. */
export type Intercept = (request: Recorded) => Fault | undefined | Promise<Fault | undefined>;

/** A recording proxy in front of the real API server. Its own kubeconfig and client act as `token`, or as admin. */
export class FaultProxy {
  requests: Recorded[] = [];
  intercept?: Intercept;
  /** A stream for the answer to pass through, which is how to make a watch lag. */
  relay?: (request: Recorded) => Transform | undefined;
  url = '';
  kubeconfig = '';
  client!: KubeClient;
  #server?: https.Server;
  #agent?: https.Agent;

  get writes() {
    return this.requests.filter(({ write }) => write);
  }

  get dryRuns() {
    return this.requests.filter(({ dryRun }) => dryRun);
  }

  /** Forgets the requests so far, and the hook. */
  reset() {
    this.requests = [];
    this.intercept = undefined;
  }

  /** Cuts every open connection, watches included. */
  disconnect() {
    this.#server?.closeAllConnections();
  }

  async start({ embedded }: Pick<TestCluster, 'embedded'>, token = embedded.access.token) {
    const { server: upstream, caFile } = embedded.access;
    // With the API server's own certificate, clients verify the proxy and send it their credentials.
    const cert = readFileSync(caFile);
    const key = readFileSync(caFile.replace(/crt$/, 'key'));
    this.#agent = new https.Agent({ ca: cert, keepAlive: true });
    this.#server = https.createServer({ cert, key, keepAliveTimeout: 0 }, (request, response) => {
      this.#handle(upstream, request, response).catch((error) => {
        response.destroy();
        // A hook that throws is a fault of the test, and must not pass for a reset.
        if (request.complete) throw error;
      });
    });
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    const { port } = this.#server.address() as AddressInfo;
    this.url = `https://127.0.0.1:${port}`;
    const file = path.join(embedded.folder, `proxy-${port}.kubeconfig`);
    this.kubeconfig = await writeKubeconfig(file, { server: this.url, caFile, token });
    this.client = await KubeClient.connect({ kubeconfig: this.kubeconfig });
    return this;
  }

  stop() {
    this.client?.connection.close();
    this.#server?.close();
    this.disconnect();
    this.#agent?.destroy();
  }

  async #handle(upstream: string, request: http.IncomingMessage, response: http.ServerResponse) {
    const bytes = await buffer(request);
    const recorded = record(request, bytes);
    this.requests.push(recorded);
    const fault = await this.intercept?.(recorded);
    if (fault === 'hang') return;
    if (fault === 'reset') return void response.destroy();
    if (typeof fault === 'object') {
      const { code, status, text, headers } = fault;
      const failure = { kind: 'Status', apiVersion: 'v1', status: 'Failure', message: http.STATUS_CODES[code], code };
      recorded.code = code;
      response.writeHead(code, { 'content-type': text === undefined ? 'application/json' : 'text/plain', ...headers });
      return void response.end(text ?? JSON.stringify({ ...failure, ...status }));
    }
    const { method, url, headers } = recorded;
    const outgoing = https.request(upstream, { method, path: url, headers, agent: this.#agent }, (answer) => {
      recorded.code = answer.statusCode;
      if (fault === 'lose-reply') return void answer.resume().on('close', () => response.destroy());
      // From Node 26 on, to pipe to a client that has hung up throws.
      if (response.destroyed) return void answer.destroy();
      response.writeHead(answer.statusCode ?? 502, answer.headers).flushHeaders();
      pipeline([answer, this.relay?.(recorded) ?? [], response].flat(), () => {});
    });
    outgoing.on('error', () => response.destroy()).end(bytes);
  }
}

/** One proxy for the enclosing file or `describe`, reset before each test. Call it after `useCluster`. */
export function useProxy(cluster: TestCluster) {
  const proxy = new FaultProxy();
  beforeAll(async () => void (await proxy.start(cluster)));
  beforeEach(() => proxy.reset());
  afterAll(() => proxy.stop());
  return proxy;
}

function record({ method = 'GET', url = '/', headers }: http.IncomingMessage, bytes: Buffer): Recorded {
  const { pathname, searchParams } = new URL(url, 'https://127.0.0.1');
  const dryRun = searchParams.has('dryRun');
  return {
    method,
    url,
    path: pathname,
    headers,
    body: parseBody(String(bytes)),
    dryRun,
    write: method !== 'GET' && !dryRun,
  };
}

function parseBody(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text || undefined;
  }
}
