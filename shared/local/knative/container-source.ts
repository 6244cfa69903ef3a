// Stands in for a ContainerSource whose image is Stillpoint's: the real watcher runs, in this process.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Watcher, WatcherOptions } from '../../hosts/watcher/watcher.ts';
import type { KubeClient } from '../../kube/client.ts';
import { UsageError } from '../../kube/errors.ts';
import { serveWatchers, startWatchers } from '../../runtime/watching.ts';
import type { Log } from '../../telemetry/log.ts';
import { haveSeenAll, noting, type Watched } from './seen.ts';
import type { Revision, Variables } from './service.ts';

const START_MS = 30_000;

export class ContainerSource implements Revision {
  readonly #client: KubeClient;
  readonly #stopping = new AbortController();
  readonly #watched: Watched[] = [];
  readonly #watchers: Watcher[];
  readonly #serve: Revision['fetch'];

  constructor(env: Variables, client: KubeClient, log: Log = () => {}) {
    this.#client = client;
    const observe: WatcherOptions['observe'] = (spec) => noting(this.#watched, spec);
    this.#watchers = startWatchers(env, { client, log, signal: this.#stopping.signal, observe });
    this.#serve = serveWatchers(this.#watchers);
  }

  /** Resolves once its pod would be Ready. */
  async start(): Promise<void> {
    for (const end = Date.now() + START_MS; ; await sleep(20)) {
      const problem = this.#watchers.map((each) => each.whyUnready()).find(Boolean);
      if (!problem) return;
      if (Date.now() > end) throw new UsageError(`The watcher cannot start. ${problem}`);
    }
  }

  fetch(request: Request): Response | Promise<Response> {
    return this.#stopping.signal.aborted ? new Response(null, { status: 503 }) : this.#serve(request);
  }

  stop(): void {
    this.#stopping.abort();
  }

  async drain(): Promise<void> {}

  async isCaughtUp(): Promise<boolean> {
    return (await haveSeenAll(this.#client, this.#watched)) && this.#watchers.every(({ isIdle }) => isIdle);
  }
}
