import http from 'node:http';
import https, { type AgentOptions, type RequestOptions } from 'node:https';
import { urlToHttpOptions } from 'node:url';
import { type Headers, loadCredentials } from './credentials.ts';
import { messageOf } from './errors.ts';
import { type ClusterAccess, type ClusterChoice, loadClusterAccess } from './kubeconfig.ts';
import { RetryAfter } from './retry-after.ts';
import { ServerClock } from './server-clock.ts';
import { Slots } from './slots.ts';

const IDLE_SOCKET_MS = 30_000;
const SOCKETS = 64;
const SLOW_REQUEST_MS = 500;

/** What a request is sent with. */
export interface Session {
  agent: http.Agent;
  tls: AgentOptions;
  headers: Headers;
  expiresAt: number;
}

export class CredentialsError extends Error {}

/** One cluster's address and credentials, with a pool of kept-alive sockets. */
export class Connection {
  readonly server: URL;
  /** The same, taken apart once and not for every request. */
  readonly endpoint: RequestOptions;
  /** The server and any proxy, as errors name them. */
  readonly route: string;
  readonly proxy?: URL;
  /** The context's namespace, or the pod's. */
  readonly namespace: string;
  readonly clock = new ServerClock();
  readonly slots = new Slots(SOCKETS, SLOW_REQUEST_MS);
  readonly retryAfter = new RetryAfter();
  readonly #access: ClusterAccess;
  #session?: Session;
  #renewal?: { session: Promise<Session>; stopping: AbortController };
  #pool?: { agent: http.Agent; identity: string };

  constructor(access: ClusterAccess) {
    this.#access = access;
    this.server = new URL(access.cluster.server);
    this.endpoint = urlToHttpOptions(this.server);
    this.proxy = access.proxy;
    this.route = this.server.origin + (access.proxy ? ` through the proxy ${access.proxy.host}` : '');
    this.namespace = access.namespace || 'default';
  }

  static async open(choice: ClusterChoice = {}, env = process.env): Promise<Connection> {
    return new Connection(await loadClusterAccess(choice, env));
  }

  /** Requests that find the credentials expired share one renewal, and so one prompt. */
  async session(): Promise<Session> {
    if (this.#session && Date.now() < this.#session.expiresAt) return this.#session;
    if (!this.#renewal) {
      const stopping = new AbortController();
      const session = this.#renew(stopping.signal).finally(() => {
        this.#renewal = undefined;
      });
      this.#renewal = { session, stopping };
    }
    return this.#renewal.session;
  }

  /** The server refused these credentials. A late refusal must not cost the ones that have replaced them. */
  expire(session: Session): void {
    if (this.#session === session) this.#session = undefined;
  }

  dropIdleSockets(): void {
    for (const socket of Object.values(this.#pool?.agent.freeSockets ?? {}).flat()) socket?.destroy();
  }

  close(): void {
    this.#renewal?.stopping.abort();
    this.#pool?.agent.destroy();
  }

  async #renew(signal: AbortSignal): Promise<Session> {
    const { headers, tls, expiresAt } = await loadCredentials(this.#access, signal).catch((error: unknown) => {
      throw new CredentialsError(`the credentials could not be loaded (${messageOf(error).trim()})`);
    });
    // Open sockets keep the certificate that they shook hands with, so a new one needs a new pool.
    const identity = `${tls.ca}${tls.cert}`;
    if (this.#pool?.identity !== identity) {
      this.dropIdleSockets();
      this.#pool = { agent: await this.#newAgent(tls), identity };
    }
    this.#session = { agent: this.#pool.agent, tls, headers, expiresAt };
    return this.#session;
  }

  async #newAgent(tls: AgentOptions): Promise<http.Agent> {
    const { proxy } = this;
    // A load balancer may drop an idle connection without a word, and the next request would hang on it.
    const options = { ...tls, keepAlive: true, maxFreeSockets: SOCKETS, timeout: IDLE_SOCKET_MS };
    const agent = proxy
      ? (await import('./proxy-agent.ts')).agentThrough(proxy, this.server, options)
      : new (this.server.protocol === 'http:' ? http : https).Agent(options);
    // There is one server. Node's own name for its sockets holds the certificates, and is built anew for each use.
    return Object.assign(agent, { getName: () => this.server.origin });
  }
}
