import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { access } from 'node:fs/promises';
import { type AddressInfo, createServer } from 'node:net';
import path from 'node:path';
import type { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { KubeClient } from '../../kube/client.ts';
import { messageOf, UsageError } from '../../kube/errors.ts';
import { type Binaries, type BinaryOptions, findBinaries } from './binaries.ts';
import * as plane from './control-plane.ts';
import { type Daemon, type ScratchFolder, scratchFolder } from './daemon.ts';
import { type ServerAccess, writeKubeconfig } from './write-kubeconfig.ts';

export interface ClusterOptions extends BinaryOptions {
  /** Left out, kube-controller-manager runs if it was found. */
  controllerManager?: boolean;
  /** Controllers to leave out, by the names that its `--controllers` flag takes. */
  withoutControllers?: readonly string[];
  /** The port to try first. */
  port?: number;
  /** Such as `HTTPS_PROXY`, through which it would call webhooks. */
  apiServerEnv?: NodeJS.ProcessEnv;
}

const START_TIMEOUT_MS = 180_000;
const PORT_ATTEMPTS = 5;

/** A real etcd and kube-apiserver on loopback. They and their data go when this process does, however it ends. */
export class EmbeddedCluster {
  readonly binaries: Binaries;
  readonly hasControllerManager: boolean;
  /** The path of the administrator's kubeconfig. */
  readonly kubeconfig: string;
  readonly #folder: ScratchFolder;
  readonly #token = randomBytes(24).toString('hex');
  readonly #daemons: Daemon[] = [];
  readonly #withoutControllers: readonly string[];
  readonly #apiServerEnv?: NodeJS.ProcessEnv;
  #apiServer?: Daemon;
  #controllers?: Daemon;
  #client?: KubeClient;
  #port = 0;

  private constructor(binaries: Binaries, folder: ScratchFolder, options: ClusterOptions) {
    this.binaries = binaries;
    this.hasControllerManager = options.controllerManager !== false && !!binaries.controllerManager;
    this.kubeconfig = path.join(folder.path, plane.ADMIN_KUBECONFIG);
    this.#folder = folder;
    this.#apiServerEnv = options.apiServerEnv;
    this.#withoutControllers = options.withoutControllers ?? [];
  }

  static async start(options: ClusterOptions = {}): Promise<EmbeddedCluster> {
    if (process.platform === 'win32') throw new UsageError('The embedded cluster needs Linux, macOS or WSL.');
    const binaries = await findBinaries(options);
    const cluster = new EmbeddedCluster(binaries, await scratchFolder(), options);
    try {
      await cluster.#boot(options.port);
      return cluster;
    } catch (error) {
      await cluster.stop();
      throw error;
    }
  }

  /** Holds the logs and the data, and is removed with the cluster. */
  get folder(): string {
    return this.#folder.path;
  }

  /** The administrator's. */
  get access(): Required<ServerAccess> {
    const caFile = path.join(this.folder, plane.CA_FILE);
    return { server: `https://127.0.0.1:${this.#port}`, caFile, token: this.#token };
  }

  /** The administrator's. */
  get client(): KubeClient {
    if (!this.#client) throw new Error('The cluster has not started.');
    return this.#client;
  }

  async stopApiServer(): Promise<void> {
    await this.#apiServer?.stop();
  }

  /** On the same port and data as before. */
  async startApiServer(): Promise<void> {
    const daemon = plane.startApiServer(
      this.binaries,
      this.folder,
      this.#port,
      this.hasControllerManager,
      this.#apiServerEnv,
    );
    this.#apiServer = daemon;
    await this.#await(daemon, async () => {
      await this.#probe('/readyz');
      await this.#probe('/api/v1/namespaces/default');
    });
  }

  /** The garbage collector looks for new kinds only every 30 s. Call this after installing a CRD to spare the wait. */
  async restartControllers(): Promise<void> {
    const program = this.binaries.controllerManager;
    if (!this.hasControllerManager || !program) return;
    void this.#controllers?.stop();
    this.#controllers = plane.startControllerManager(program, this.folder, this.#withoutControllers);
    await this.#await(this.#controllers, () => this.#probe('/api/v1/namespaces/default/serviceaccounts/default'));
  }

  async stop(): Promise<void> {
    this.#client?.connection.close();
    await Promise.all(this.#daemons.map((daemon) => daemon.stop()));
    await this.#folder.remove();
  }

  async #boot(port?: number): Promise<void> {
    const etcd = plane.startEtcd(this.binaries.etcd, this.folder);
    await Promise.all([
      this.#await(etcd, () => access(plane.etcdSocketIn(this.folder))),
      plane.writeCredentials(this.folder, this.#token),
    ]);
    await this.#startOnFreePort(port);
    await this.restartControllers();
  }

  /** Another process may take a port between our look and the server's start. */
  async #startOnFreePort(first?: number): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      this.#port = (attempt === 1 && first) || (await freePort());
      this.#client = await KubeClient.connect({ kubeconfig: await writeKubeconfig(this.kubeconfig, this.access) });
      try {
        return await this.startApiServer();
      } catch (error) {
        if (attempt === PORT_ATTEMPTS || !messageOf(error).includes('address already in use')) throw error;
      }
    }
  }

  async #probe(path: string): Promise<void> {
    // Streamed, since not every answer is JSON.
    const body = await this.client.within({ timeoutMs: 2000 }).request({ method: 'GET', path, streamed: true });
    (body as Readable).destroy();
  }

  async #await(daemon: Daemon, probe: () => Promise<unknown>): Promise<void> {
    this.#daemons.push(daemon);
    const deadline = Date.now() + START_TIMEOUT_MS;
    while (daemon.running && Date.now() < deadline) {
      try {
        await probe();
        return;
      } catch {
        await sleep(100);
      }
    }
    const what = daemon.running ? `was not ready after ${START_TIMEOUT_MS / 1000} s` : 'exited';
    throw new UsageError(`${daemon.name} ${what}. Its last output:\n${daemon.lastWords()}`);
  }
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}
