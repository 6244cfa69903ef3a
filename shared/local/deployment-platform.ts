// `--target kubernetes`: each operator's Deployment runs as one replica, which watches the cluster itself.
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { DEPLOYMENT } from '../deploy/installed-kinds.ts';
import { webhooksServedBy } from '../deploy/webhook-objects.ts';
import type { Message } from '../events/messages.ts';
import { DeploymentHost, type WatchTap } from '../hosts/kubernetes/deployment-host.ts';
import { messageOf, UsageError } from '../kube/errors.ts';
import { describe, type KubeObject, type LiveObject, refOf, sameKind } from '../kube/objects.ts';
import { type Hosted, hostFunctions } from '../runtime/hosting.ts';
import { serves } from './apply-all.ts';
import { haveSeenAll, noting, type Watched } from './knative/seen.ts';
import { accountOf, containerVariables } from './knative/service.ts';
import type { ImageOf, Platform } from './platform.ts';
import type { Site } from './sites.ts';

const PATIENCE_MS = 30_000;
const POLL_MS = 20;

export class DeploymentPlatform implements Platform {
  readonly pending = [];
  readonly #site: Site;
  readonly #imageOf: ImageOf;
  readonly #onActivity: () => void;
  /** What a sweep or a hint has asked for. */
  readonly #asked = new Set<{ about: string }>();
  #deployments: KubeObject[] = [];
  #hosted: Hosted[] = [];
  #watched: Watched[] = [];
  #draining = new AbortController();
  #isMuted = false;

  /** @param onActivity Called for all that a watch delivers. */
  constructor(site: Site, imageOf: ImageOf, onActivity: () => void) {
    this.#site = site;
    this.#imageOf = imageOf;
    this.#onActivity = onActivity;
  }

  get work(): string[] {
    const ofHosts = this.#hosted.flatMap(({ host }) => (host instanceof DeploymentHost ? host.work : []));
    return [...ofHosts, ...[...this.#asked].map(({ about }) => about)];
  }

  apply(objects: readonly KubeObject[]): Promise<void> {
    this.#deployments = objects.filter((object) => sameKind(object, DEPLOYMENT) && !webhooksServedBy(object));
    return this.restartFunctions();
  }

  async sweep(functionName: string): Promise<void> {
    for (const hosted of this.#hosted.filter(({ instance }) => instance.controller.fn.name === functionName))
      this.#ask(hosted, { about: 'sweep', timers: [] }, `the sweep of ${functionName}`);
  }

  async hint(object: LiveObject): Promise<void> {
    const ref = refOf(object);
    for (const hosted of this.#hosted)
      this.#ask(hosted, { about: 'object', operation: 'update', ref, object }, describe(ref));
  }

  async restartFunctions(): Promise<void> {
    await this.stop();
    const { client, clientOf } = this.#site;
    const watched: Watched[] = [];
    const tap: WatchTap = { observe: (spec) => noting(watched, spec, this.#onActivity), isMuted: () => this.#isMuted };
    this.#watched = watched;
    this.#draining = new AbortController();
    setMaxListeners(0, this.#draining.signal);
    for (const deployment of this.#deployments) {
      const variables = await containerVariables(deployment, client);
      const account = await clientOf(accountOf(deployment));
      const { functions, ...hosting } = this.#imageOf(deployment.metadata.name, variables, account);
      this.#hosted.push(...hostFunctions(functions, { ...hosting, tap }, this.#draining.signal));
    }
    await Promise.all(this.#hosted.map((hosted) => this.#start(hosted)));
  }

  /** The watches go on, since one that started again would make up for its gap with a sweep. */
  stopSources(): void {
    this.#isMuted = true;
  }

  async startSources(): Promise<void> {
    const end = Date.now() + PATIENCE_MS;
    while (!(await this.isCaughtUp()) && Date.now() < end) await sleep(POLL_MS);
    this.#isMuted = false;
  }

  isCaughtUp(): Promise<boolean> {
    return haveSeenAll(this.#site.client, this.#watched);
  }

  async stop(): Promise<void> {
    this.#draining.abort();
    this.#watched = [];
    await Promise.all(this.#hosted.splice(0).map(({ host }) => host.stop()));
  }

  /** Resolves once its pod would be Ready. A function whose parents' kind is missing takes that up when it comes. */
  async #start({ host, instance }: Hosted): Promise<void> {
    const { name, resource } = instance.controller.fn;
    await host.start();
    if (!(await serves(this.#site.client, resource))) return;
    for (const end = Date.now() + PATIENCE_MS; host.whyUnready() && !instance.draining.aborted; await sleep(POLL_MS)) {
      if (Date.now() > end) throw new UsageError(`${name} cannot start. ${host.whyUnready()}`);
    }
  }

  #ask({ host, instance }: Hosted, message: Message, about: string): void {
    const asked = { about };
    this.#asked.add(asked);
    void host
      .handle(message, { hops: 0, standBy() {} })
      .catch((error: unknown) => instance.log({ level: 'error', message: messageOf(error) }))
      .finally(() => this.#asked.delete(asked));
  }
}
