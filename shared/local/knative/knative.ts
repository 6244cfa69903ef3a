// Runs the Knative objects of one namespace in this process. It knows only what their manifests say.
import { setTimeout as sleep } from 'node:timers/promises';
import {
  API_SERVER_SOURCE,
  BROKER,
  CLUSTER_IP_SERVICE,
  CONTAINER_SOURCE,
  PING_SOURCE,
  SERVICE,
  SINK_BINDING,
  TRIGGER,
} from '../../deploy/installed-kinds.ts';
import type { KubeClient } from '../../kube/client.ts';
import { type KubeObject, sameKind, type TypeRef } from '../../kube/objects.ts';
import type { Log } from '../../telemetry/log.ts';
import { ApiServerSource } from './api-server-source.ts';
import { Broker, type BrokerObserver, type Delivery } from './broker.ts';
import { ContainerSource } from './container-source.ts';
import { PingSources } from './ping-sources.ts';
import {
  accountOf,
  boundVariables,
  containerVariables,
  type Revision,
  Service,
  sinkVariables,
  type Variables,
} from './service.ts';
import type { ApiServerSourceSpec, Resolve, SourceSpec } from './specs.ts';
import { type Endpoint, listen, post, type WireEvent } from './wire.ts';

export interface RunningSource {
  stop(): void;
  /** Whether the sink has been told of all that it ever will be, of things as they are now. */
  isCaughtUp(): Promise<boolean>;
}

export interface KnativeOptions extends BrokerObserver {
  /** Has the rights of Knative's controllers and the kubelet. */
  client: KubeClient;
  /** A client that acts as one of the namespace's ServiceAccounts. */
  clientOf(account: string): Promise<KubeClient>;
  /** Takes the place of a Service's image. */
  run(service: string, env: Variables, client: KubeClient): Revision;
  /** For the watcher. */
  log?: Log;
  /** Takes the place of an ApiServerSource's Deployment. Left out, its adapter is started once and never restarted. */
  runAdapter?(manifest: KubeObject, start: () => Promise<RunningSource>): Promise<RunningSource>;
}

/** The API server's authorizer, and its discovery, lag a little behind what was just applied. */
const SOURCE_START_ATTEMPTS = 20;

export class LocalKnative {
  readonly pings: PingSources;
  readonly #options: KnativeOptions;
  readonly #brokers = new Map<string, { broker: Broker; endpoint: Endpoint }>();
  readonly #services = new Map<string, Service>();
  /** Stands in for the plain Service in front of the watcher. */
  #watcherService?: Service;
  #sources: RunningSource[] = [];
  #objects: readonly KubeObject[] = [];

  constructor(options: KnativeOptions) {
    this.#options = options;
    this.pings = new PingSources({ resolve: this.#resolve, onLoss: options.onLoss });
  }

  /** The deliveries that have begun and not ended. */
  get pending(): Delivery[] {
    return [...this.#brokers.values()].flatMap(({ broker }) => [...broker.pending]);
  }

  /** Replaces what runs, except the PingSources. Brokers keep their pending deliveries; sources start again. */
  async apply(objects: readonly KubeObject[]): Promise<void> {
    this.stopSources();
    this.#objects = objects;
    for (const { metadata } of this.#all(BROKER)) await this.#ensureBroker(metadata.name);
    if (this.#all(CONTAINER_SOURCE).length > 0) this.#watcherService ??= await Service.start();
    await this.restartServices();
    for (const broker of this.#all(BROKER)) {
      this.#brokers.get(broker.metadata.name)?.broker.configure(broker, this.#all(TRIGGER));
    }
    await this.startSources();
  }

  /** Gives each Service a new revision, which remembers nothing. */
  async restartServices(): Promise<void> {
    const { client, clientOf, run } = this.#options;
    const revisions = new Map<string, Revision>();
    for (const service of this.#all(SERVICE)) {
      const { name } = service.metadata;
      if (!this.#services.has(name)) this.#services.set(name, await Service.start());
      const sink = sinkVariables(service, this.#all(SINK_BINDING), this.#resolve);
      const env = { ...(await containerVariables(service, client)), ...sink };
      revisions.set(name, run(name, env, await clientOf(accountOf(service))));
    }
    await Promise.all([...this.#services].map(([name, service]) => service.replace(revisions.get(name))));
  }

  async startSources(): Promise<void> {
    this.stopSources();
    const { client, clientOf, log, runAdapter } = this.#options;
    for (const manifest of this.#all(API_SERVER_SOURCE)) {
      const start = (): Promise<RunningSource> => this.#startSource(manifest);
      this.#sources.push(await (runAdapter ? runAdapter(manifest, start) : start()));
    }
    for (const manifest of this.#all(CONTAINER_SOURCE)) {
      const env = {
        ...(await containerVariables(manifest, client)),
        ...boundVariables(manifest.spec as SourceSpec, this.#resolve),
      };
      const source = new ContainerSource(env, await clientOf(accountOf(manifest)), log);
      this.#sources.push(source);
      await source.start();
      await this.#watcherService?.replace(source);
    }
  }

  stopSources(): void {
    for (const source of this.#sources.splice(0)) source.stop();
  }

  /** Whether the running sources have sent all that there is to send. */
  async isCaughtUp(): Promise<boolean> {
    return (await Promise.all(this.#sources.map((source) => source.isCaughtUp()))).every(Boolean);
  }

  /** Has a PingSource send its event now. */
  async ping(name: string): Promise<void> {
    const source = this.#all(PING_SOURCE).find(({ metadata }) => metadata.name === name);
    if (!source) throw new Error(`There is no PingSource ${name}.`);
    await this.pings.fire(source);
  }

  /** Posts an event to every Broker. */
  async send(event: WireEvent): Promise<void> {
    const { signal } = new AbortController();
    await Promise.all([...this.#brokers.values()].map(({ endpoint }) => post(endpoint.url, event, { signal })));
  }

  async stop(): Promise<void> {
    this.stopSources();
    this.pings.stop();
    for (const { broker } of this.#brokers.values()) broker.stop();
    await Promise.all([...this.#services.values(), this.#watcherService].map((service) => service?.stop()));
    for (const { endpoint } of this.#brokers.values()) endpoint.close();
  }

  #all(type: TypeRef): KubeObject[] {
    return this.#objects.filter((object) => sameKind(object, type));
  }

  readonly #resolve: Resolve = ({ ref, uri }) => {
    let url = uri;
    if (ref && sameKind(ref, BROKER)) url = this.#brokers.get(ref.name)?.endpoint.url;
    if (ref && sameKind(ref, SERVICE)) url = this.#services.get(ref.name)?.url;
    if (ref && sameKind(ref, CLUSTER_IP_SERVICE)) url = this.#watcherService?.url;
    if (!url) throw new Error(`The manifests send events to ${ref?.kind} ${ref?.name}, and do not contain it.`);
    return ref && uri ? new URL(uri, url).href : url;
  };

  async #ensureBroker(name: string): Promise<void> {
    if (this.#brokers.has(name)) return;
    const broker = new Broker(this.#resolve, this.#options);
    this.#brokers.set(name, { broker, endpoint: await listen((request) => broker.fetch(request)) });
  }

  async #startSource(manifest: KubeObject): Promise<ApiServerSource> {
    const { client: controller, clientOf, onLoss } = this.#options;
    const { serviceAccountName = 'default', sink } = manifest.spec as ApiServerSourceSpec;
    this.#resolve(sink);
    const context = { controller, client: await clientOf(serviceAccountName), resolve: this.#resolve, onLoss };
    for (let attempt = 1; ; attempt++) {
      const source = new ApiServerSource(manifest, context);
      try {
        await source.start();
        return source;
      } catch (error) {
        source.stop();
        if (attempt === SOURCE_START_ATTEMPTS) throw error;
        await sleep(100);
      }
    }
  }
}
