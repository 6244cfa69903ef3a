import { readFileSync } from 'node:fs';
import type { Agent, RequestOptions } from 'node:https';
import { urlToHttpOptions } from 'node:url';
import { messageOf, UsageError } from './errors.ts';
import { type ClusterAccess, type ClusterChoice, loadClusterAccess } from './kubeconfig.ts';
import { ServerClock } from './server-clock.ts';

const CREDENTIAL_LIFETIME_MS = 60_000;
const IDLE_SOCKET_MS = 30_000;

export type Credentials = Pick<RequestOptions, 'auth'> & { agent: Agent; headers: Record<string, string> };

export class CredentialsError extends Error {}

/** One cluster's address and credentials, with a pool of kept-alive sockets. */
export class Connection {
  readonly server: URL;
  /** The same, taken apart once and not for every request. */
  readonly endpoint: RequestOptions;
  /** The context's namespace, or the pod's. */
  readonly namespace: string;
  readonly clock = new ServerClock();
  readonly #access: ClusterAccess;
  #credentials?: Promise<Credentials>;
  #expiry = 0;
  #pool?: { agent: Agent; identity: string };

  constructor(access: ClusterAccess) {
    const { config } = access;
    this.#access = access;
    const server = config.getCurrentCluster()?.server ?? '';
    if (!/^https?:\/\//.test(server) || !URL.canParse(server)) {
      throw new UsageError("The API server's address must be a URL, such as https://127.0.0.1:6443.");
    }
    this.server = new URL(server);
    this.endpoint = urlToHttpOptions(this.server);
    this.namespace = config.getContextObject(config.currentContext)?.namespace || 'default';
  }

  static async open(choice: ClusterChoice = {}, env = process.env): Promise<Connection> {
    return new Connection(await loadClusterAccess(choice, env));
  }

  /** Kept for a minute: the library would read files, or run an exec plugin, for every request. */
  credentials(): Promise<Credentials> {
    if (!this.#credentials || performance.now() > this.#expiry) {
      this.#expiry = performance.now() + CREDENTIAL_LIFETIME_MS;
      this.#credentials = this.#authenticate().catch((error: unknown) => {
        throw new CredentialsError(`the credentials could not be loaded (${messageOf(error).trim()})`);
      });
      this.#credentials.catch(() => this.forgetCredentials());
    }
    return this.#credentials;
  }

  forgetCredentials(): void {
    this.#credentials = undefined;
  }

  close(): void {
    this.#pool?.agent.destroy();
  }

  async #authenticate(): Promise<Credentials> {
    const { config, tokenFile } = this.#access;
    const headers: Record<string, string> = {};
    const options: RequestOptions = { headers };
    await config.applyToHTTPSOptions(options);
    if (tokenFile) headers.Authorization = `Bearer ${readFileSync(tokenFile, 'utf8').trim()}`;
    // Open sockets keep the certificate that they shook hands with, so a new one needs a new pool.
    const identity = `${options.ca}${options.cert}`;
    if (this.#pool?.identity !== identity) {
      // The library builds the agent, proxies included, but offers no way to ask it for keep-alive.
      const agent = Object.assign(options.agent as Agent, { keepAlive: true, maxSockets: 64 });
      // A load balancer may drop an idle connection without a word, and the next request would hang on it.
      agent.options.timeout = IDLE_SOCKET_MS;
      // There is one server. Node's own name for its sockets holds the certificates, and is built anew for each use.
      agent.getName = () => this.server.origin;
      this.#pool = { agent, identity };
    }
    return { agent: this.#pool.agent, headers, auth: options.auth };
  }
}
