// Runs functions as `stillpoint deploy` would install them, with stand-ins where Knative would be.
import { setTimeout as sleep } from 'node:timers/promises';
import type { FunctionDefinition } from '../definition/definition.ts';
import { sweepSourceOf } from '../definition/names.ts';
import { type Definition, functionsOf, type OperatorDefinition, operatorOf } from '../definition/operator.ts';
import { hasWebhooks } from '../definition/versions.ts';
import { PING_SOURCE } from '../deploy/kinds.ts';
import { type Manifests, manifestsOf } from '../deploy/manifests.ts';
import { isAlarm } from '../deploy/sources.ts';
import type { Source } from '../deploy/watches.ts';
import { type KubeObject, kindKey, type LiveObject, sameKind, type TypeRef } from '../kube/objects.ts';
import { createApp } from '../runtime/app.ts';
import { serves } from './apply-all.ts';
import { AdjustableClock } from './clock.ts';
import { SharedEnvironment } from './environment.ts';
import { follow } from './follow.ts';
import { eventOf } from './knative/api-server-source.ts';
import type { BrokerObserver, Delivery } from './knative/broker.ts';
import { type KnativeOptions, LocalKnative } from './knative/knative.ts';
import type { Site } from './sites.ts';
import { describeEvent, isWork } from './stillness.ts';

export interface RuntimeOptions extends BrokerObserver, Pick<KnativeOptions, 'log' | 'runAdapter'> {
  source?: Source;
  /** Whether the sweep also runs on its schedule. That would make a test depend on the time of day. */
  scheduledSweeps?: boolean;
  /** Changes the generated manifests before they are used. */
  editManifests?(objects: KubeObject[]): KubeObject[];
}

/** The digest of each operator's code, by its name. */
export type Builds = ReadonlyMap<string, string>;

/** The controller manager's reactions, such as garbage collection, cannot be asked for. This gives them a moment. */
const QUIET_MS = 150;
const POLL_MS = 20;
// Each look lists every watched kind, perhaps in a real cluster that is never still.
const LONGEST_POLL_MS = 1000;
const EVERY_MINUTE = '* * * * *';

export class LocalRuntime {
  /** What the functions take the time to be. */
  readonly clock = new AdjustableClock();
  readonly #site: Site;
  readonly #options: RuntimeOptions;
  readonly #knative: LocalKnative;
  readonly #environment = new SharedEnvironment();
  #operators: readonly OperatorDefinition[] = [];
  #builds?: Builds;
  #following = new AbortController();
  #deliveries = 0;

  constructor(site: Site, options: RuntimeOptions = {}) {
    this.#site = site;
    this.#options = options;
    this.#knative = new LocalKnative({
      client: site.client,
      clientOf: site.clientOf,
      log: options.log,
      runAdapter: options.runAdapter,
      onLoss: options.onLoss,
      onDelivery: (delivery) => {
        this.#deliveries++;
        options.onDelivery?.(delivery);
      },
      run: (name, variables, client) => {
        // Beside a real cluster it is no installed release, must not give way to one, and has no webhook.
        const env = site.embedded
          ? variables
          : { ...variables, STILLPOINT_RELEASE: '', STILLPOINT_ACCOUNT: '', STILLPOINT_ADMISSION: '' };
        const operator = this.#operators.find((each) => each.name === name);
        if (!operator) throw new Error(`The Service ${name} is not one of the functions.`);
        this.#environment.add(env);
        return createApp(operator.functions, {
          client,
          env,
          clock: this.clock,
          log: options.log,
          build: this.#builds?.get(name),
        });
      },
    });
  }

  get functions(): readonly FunctionDefinition[] {
    return functionsOf(this.#operators);
  }

  /** Replaces the functions that run, and causes a sweep. Returns the manifests' warnings. */
  async deploy(definitions: readonly Definition[], builds?: Builds): Promise<string[]> {
    const { objects, warnings } = await this.#manifestsOf(definitions);
    const operators = definitions.map(operatorOf);
    await this.#site.install(objects, operators, this.#options.log);
    this.#operators = operators;
    this.#builds = builds;
    this.#environment.clear();
    await this.#knative.apply(objects);
    await this.#schedulePings(objects.filter((object) => sameKind(object, PING_SOURCE)));
    await this.sweep();
    const unserved = this.#site.embedded ? [] : this.functions.filter(hasWebhooks);
    return [
      ...warnings,
      ...unserved.map(({ name }) => `The webhooks of ${name} are served only to the embedded cluster.`),
    ];
  }

  async sweep(): Promise<void> {
    await Promise.all(this.functions.map(({ name }) => this.#knative.ping(sweepSourceOf(name))));
  }

  /** Sends the event of a change to this object, though there was none. */
  hint(object: LiveObject): Promise<void> {
    const { origin } = this.#site.client.connection.server;
    return this.#knative.send(eventOf({ type: 'MODIFIED', object }, 'Resource', origin));
  }

  /** As if each function had scaled to zero and back. */
  restartFunctions(): Promise<void> {
    return this.#knative.restartServices();
  }

  /** What changes from now until `startSources` is never announced. */
  stopSources(): void {
    this.#knative.stopSources();
  }

  startSources(): Promise<void> {
    return this.#knative.startSources();
  }

  /** Deliveries that have not ended, timers that wait included. */
  get pending(): Delivery[] {
    return this.#knative.pending;
  }

  /** Waits until every change has been delivered and answered. False if `signal` aborts first. */
  async settle(signal?: AbortSignal): Promise<boolean> {
    for (let pause = POLL_MS; !signal?.aborted; pause = Math.min(pause * 1.2, LONGEST_POLL_MS)) {
      const before = this.#deliveries;
      if (await this.#isIdle()) {
        await sleep(QUIET_MS);
        if ((await this.#isIdle()) && this.#deliveries === before) return true;
      }
      await sleep(pause);
    }
    return false;
  }

  /** What keeps `settle` waiting just now. */
  describeWork(): string {
    const events = new Set(this.#work.map(({ event }) => describeEvent(event)));
    return events.size > 0 ? `Waiting for an answer to ${[...events].slice(0, 5).join(', ')}.` : 'Events keep coming.';
  }

  async stop(): Promise<void> {
    this.#following.abort();
    await this.#knative.stop();
    this.#environment.clear();
    this.#site.close();
  }

  get #work(): Delivery[] {
    return this.pending.filter((delivery) => isWork(delivery, this.clock.now()));
  }

  async #isIdle(): Promise<boolean> {
    const isBusy = (): boolean => this.#work.length > 0;
    return !isBusy() && (await this.#knative.isCaughtUp()) && !isBusy();
  }

  async #manifestsOf(definitions: readonly Definition[]): Promise<Manifests> {
    const functions = functionsOf(definitions);
    const { client, namespace, watchNamespaces } = this.#site;
    const served = new Set(functions.flatMap(({ resource }) => (resource.own ? kindKey(resource) : [])));
    for (const type of functions.flatMap(({ resource, owns, reads }) => [resource, ...owns, ...reads])) {
      if (!served.has(kindKey(type)) && (await serves(client, type))) served.add(kindKey(type));
    }
    const facts = { others: [], serves: (type: TypeRef) => served.has(kindKey(type)) };
    // No image is ever pulled.
    const { objects, warnings } = manifestsOf(
      definitions,
      { namespace, watchNamespaces, source: this.#options.source, registry: 'local' },
      facts,
    );
    return { objects: this.#options.editManifests?.(objects) ?? objects, warnings };
  }

  async #schedulePings(sources: KubeObject[]): Promise<void> {
    const { pings } = this.#knative;
    const { client, namespace, embedded } = this.#site;
    this.#following.abort();
    this.#following = new AbortController();
    pings.clear();
    for (const sweep of this.#options.scheduledSweeps ? sources.filter((source) => !isAlarm(source)) : []) {
      // In a real cluster there is no alarm for the function to set, so only a sweep ends a long wait.
      pings.set(embedded ? sweep : { ...sweep, spec: { ...(sweep.spec as object), schedule: EVERY_MINUTE } });
    }
    if (!embedded) return;
    await follow(client, PING_SOURCE, { namespace, signal: this.#following.signal }, (change) => {
      const changed = change.type === 'LISTED' ? change.objects : [change.object];
      for (const alarm of changed.filter(isAlarm)) {
        if (change.type === 'DELETED') pings.remove(alarm.metadata.name);
        else pings.set(alarm);
      }
    });
  }
}
