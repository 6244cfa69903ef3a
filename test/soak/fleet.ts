import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { build } from 'esbuild';
import { NODE_FLAGS } from '../../shared/deploy/command.ts';
import { bundleOptions, ownModule } from '../../shared/files/bundling.ts';
import type { EmbeddedCluster } from '../../shared/local/cluster/embedded-cluster.ts';
import { type Instance, startInstance } from '../support/instance.ts';
import { type Fault, FaultProxy, type Recorded } from '../support/proxy.ts';
import type { Tally } from './dice.ts';
import type { Lag } from './lag.ts';

/** Source text to use in place of a module under shared/. Within it, './original' is that module. */
export type Replacements = Record<string, string>;

const HERE = path.dirname(new URL(import.meta.url).pathname);

export async function bundleTenant(outfile: string, replacements: Replacements) {
  const contents = `import fn from './tenant.ts'; import { start } from '../../shared/runtime/start.ts'; 
    await start(fn, process.env, { build: 'soak' });`;
  const plugins = Object.entries(replacements).map(([name, contents]) => ({
    name,
    setup(hooks) {
      const file = ownModule(name);
      hooks.onResolve({ filter: /^\.\/original$/ }, () => ({ path: file, suffix: '?original' }));
      hooks.onLoad({ filter: /\.ts$/ }, ({ path, suffix }) => (path === file && !suffix ? { contents } : undefined));
    },
  }));
  await build({
    ...bundleOptions,
    plugins: [...bundleOptions.plugins, ...plugins],
    stdin: { contents, resolveDir: HERE },
    outfile,
  });
  return outfile;
}

interface Setting {
  embedded: EmbeddedCluster;
  bundle: string;
  env: Record<string, string>;
  size: number;
  release: string;
  tally: Tally;
  /** For the watches of the last process. */
  lag: Lag;
  /** @param sender The place of the process in the fleet. */
  intercept(request: Recorded, sender: number): Promise<Fault | undefined>;
  onLine(line: string): void;
}

// No process has the API server's time, and no two that are neighbours have the same.
const SKEWS_MS = [3_600_000, -3_600_000];

/** A module that sets the clock of the process which imports it. */
const skewedClock = (skewMs: number) =>
  `data:text/javascript,${encodeURIComponent(`const { now } = Date;
    Date.now = () => now() + ${skewMs};
    globalThis.Date = new Proxy(Date, { construct: (Real, given) => new Real(...(given.length ? given : [Date.now()])) });`)}`;

const isChildWrite = ({ write, path }: Recorded) => write && /\/(configmaps|secrets|deployments)\//.test(path);

/** Processes, each behind a proxy of its own, so that a request tells which process to kill. */
export class Fleet {
  /** Kill the next instance that writes a child. Its write still arrives. */
  isKillDue = false;
  /** Stop the next instance that writes a child, for this many milliseconds. Its write still arrives. */
  pauseDue: number | undefined;
  readonly #setting: Setting;
  readonly #proxies: FaultProxy[];
  readonly #releases: string[];
  readonly #instances: Instance[] = [];
  readonly #leaving: Promise<void>[] = [];
  #replacing: Promise<void> | undefined;
  #pausing: Promise<void> | undefined;

  constructor(setting: Setting) {
    this.#setting = setting;
    this.#proxies = Array.from({ length: setting.size }, () => new FaultProxy());
    this.#releases = this.#proxies.map(() => setting.release);
  }

  get urls() {
    return this.#instances.map(({ url }) => url);
  }

  async start() {
    const starts = this.#proxies.map(async (proxy, index) => {
      await proxy.start(this.#setting);
      if (index === this.#proxies.length - 1) proxy.relay = (request) => this.#setting.lag.streamFor(request);
      proxy.intercept = (request) => {
        proxy.requests = [];
        if (this.isKillDue && !this.#replacing && isChildWrite(request)) this.#replacing = this.#replace(index);
        if (this.pauseDue && !this.#replacing && isChildWrite(request))
          this.#pausing ??= this.#pause(index, this.pauseDue);
        return this.#setting.intercept(request, index);
      };
      await this.#launch(index);
    });
    await Promise.all(starts);
  }

  /** One step of a rolling update: the new process starts before the old one is asked to stop. */
  async roll(index: number, release: string) {
    await this.#replacing;
    const old = this.#instances[index];
    this.#releases[index] = release;
    this.#replacing = this.#launch(index);
    await this.#replacing;
    this.#replacing = undefined;
    this.#leaving.push(old.stop('SIGTERM'));
    this.#setting.tally.add('instance rolled');
  }

  /** Resolves once no instance is stopped, or about to be. */
  async awake() {
    this.pauseDue = undefined;
    await this.#pausing;
  }

  /** Ends the kills, the pauses, the lag, and the requests that hang. */
  async heal() {
    this.isKillDue = false;
    this.#setting.lag.end();
    await Promise.all([this.#replacing, this.awake()]);
    for (const proxy of this.#proxies) proxy.disconnect();
    await Promise.all(this.#leaving);
  }

  async stop() {
    await this.heal();
    await Promise.all(this.#instances.map((instance) => instance.stop('SIGKILL')));
    for (const proxy of this.#proxies) proxy.stop();
  }

  async #replace(index: number) {
    this.isKillDue = false;
    this.#setting.tally.add('instance killed');
    await this.#instances[index].stop('SIGKILL');
    await this.#launch(index);
    this.#replacing = undefined;
  }

  async #pause(index: number, durationMs: number) {
    const { pid, exited } = this.#instances[index];
    this.pauseDue = undefined;
    this.#setting.tally.add('instance paused');
    process.kill(pid, 'SIGSTOP');
    const isAlive = await Promise.race([sleep(durationMs, true), exited.then(() => false)]);
    if (isAlive) process.kill(pid, 'SIGCONT');
    this.#pausing = undefined;
  }

  async #launch(index: number) {
    const { bundle, env, onLine, tally } = this.#setting;
    const own = { KUBECONFIG: this.#proxies[index].kubeconfig, STILLPOINT_RELEASE: this.#releases[index] };
    const flags = [...NODE_FLAGS, '--import', skewedClock(SKEWS_MS[index % SKEWS_MS.length])];
    const instance = await startInstance(bundle, { ...env, ...own }, { flags, onLine });
    void instance.exited.then(([code, signal]) => code === 0 || signal === 'SIGKILL' || tally.add('instance crashed'));
    this.#instances[index] = instance;
  }
}
