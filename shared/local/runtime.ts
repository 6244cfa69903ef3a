// Runs functions as `stillpoint deploy` would install them, with a platform in this process where their pods would be.
import { setTimeout as sleep } from 'node:timers/promises';
import type { FunctionDefinition } from '../definition/definition.ts';
import {
  type Definition,
  functionsOf,
  type OperatorDefinition,
  operatorOf,
  servesWebhooks,
} from '../definition/operator.ts';
import { DEPLOYMENT } from '../deploy/installed-kinds.ts';
import { type Manifests, manifestsOf } from '../deploy/manifests.ts';
import type { Source } from '../deploy/watches.ts';
import { webhooksServedBy } from '../deploy/webhook-objects.ts';
import { type KubeObject, kindKey, type LiveObject, sameKind, type TypeRef } from '../kube/objects.ts';
import { serves } from './apply-all.ts';
import { AdjustableClock } from './clock.ts';
import { DeploymentPlatform } from './deployment-platform.ts';
import { SharedEnvironment } from './environment.ts';
import type { Delivery } from './knative/broker.ts';
import { containerVariables } from './knative/service.ts';
import { KnativePlatform, type KnativePlatformOptions } from './knative-platform.ts';
import type { ImageOf, Platform } from './platform.ts';
import type { Site } from './sites.ts';

export type LocalTarget = 'knative' | 'kubernetes';

export interface LocalRuntimeOptions extends KnativePlatformOptions {
  target?: LocalTarget;
  source?: Source;
  /** Called whenever a function has been told of something. */
  onActivity?(): void;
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

export class LocalRuntime {
  /** What the functions take the time to be. */
  readonly clock = new AdjustableClock();
  readonly #site: Site;
  readonly #options: LocalRuntimeOptions;
  readonly #platform: Platform;
  readonly #environment = new SharedEnvironment();
  #operators: readonly OperatorDefinition[] = [];
  #builds?: Builds;
  #isStaged = false;
  #activity = 0;

  constructor(site: Site, options: LocalRuntimeOptions = {}) {
    this.#site = site;
    this.#options = options;
    const onActivity = (): void => {
      this.#activity++;
      options.onActivity?.();
    };
    const onDelivery = (delivery: Delivery): void => {
      onActivity();
      options.onDelivery?.(delivery);
    };
    this.#platform =
      options.target === 'kubernetes'
        ? new DeploymentPlatform(site, this.#imageOf, onActivity)
        : new KnativePlatform(site, this.clock, this.#imageOf, { ...options, onDelivery });
  }

  get operators(): readonly OperatorDefinition[] {
    return this.#operators;
  }

  get functions(): readonly FunctionDefinition[] {
    return functionsOf(this.#operators);
  }

  /** Replaces the functions that run, and causes a sweep. Returns the manifests' warnings. */
  async deploy(definitions: readonly Definition[], builds?: Builds, isStaged = false): Promise<string[]> {
    const { objects, warnings } = await this.#manifestsOf(definitions);
    const operators = definitions.map(operatorOf);
    await this.#site.install(objects, operators, this.#options.log);
    this.#operators = operators;
    this.#builds = builds;
    this.#isStaged = isStaged;
    this.#environment.clear();
    for (const pod of objects.filter((object) => sameKind(object, DEPLOYMENT) && webhooksServedBy(object)))
      this.#environment.add(await containerVariables(pod, this.#site.client));
    await this.#platform.apply(objects);
    await this.sweep();
    const unserved = this.#site.embedded ? [] : operators.filter(servesWebhooks);
    return [
      ...warnings,
      ...unserved.map(({ name }) => `The webhooks of ${name} are served only to the embedded cluster.`),
    ];
  }

  async sweep(): Promise<void> {
    await Promise.all(this.functions.map(({ name }) => this.#platform.sweep(name)));
  }

  /** Sends the event of a change to this object, though there was none. */
  hint(object: LiveObject): Promise<void> {
    return this.#platform.hint(object);
  }

  /** As if each function had been given a new pod. */
  restartFunctions(): Promise<void> {
    return this.#platform.restartFunctions();
  }

  /** What changes from now until `startSources` is never announced. */
  stopSources(): void {
    this.#platform.stopSources();
  }

  startSources(): Promise<void> {
    return this.#platform.startSources();
  }

  /** Deliveries that have not ended, timers that wait included. */
  get pending(): Delivery[] {
    return this.#platform.pending;
  }

  /** Waits until every change has been delivered and answered. False if `signal` aborts first. */
  async settle(signal?: AbortSignal): Promise<boolean> {
    for (let pause = POLL_MS; !signal?.aborted; pause = Math.min(pause * 1.2, LONGEST_POLL_MS)) {
      const before = this.#activity;
      if (await this.#isIdle()) {
        await sleep(QUIET_MS);
        if ((await this.#isIdle()) && this.#activity === before) return true;
      }
      await sleep(pause);
    }
    return false;
  }

  /** What keeps `settle` waiting just now. */
  describeWork(): string {
    const work = new Set(this.#platform.work);
    return work.size > 0 ? `Waiting for ${[...work].slice(0, 5).join(', ')}.` : 'Events keep coming.';
  }

  async stop(): Promise<void> {
    await this.#platform.stop();
    this.#environment.clear();
    this.#site.close();
  }

  async #isIdle(): Promise<boolean> {
    const isBusy = (): boolean => this.#platform.work.length > 0;
    return !isBusy() && (await this.#platform.isCaughtUp()) && !isBusy();
  }

  async #manifestsOf(definitions: readonly Definition[]): Promise<Manifests> {
    const functions = functionsOf(definitions);
    const { client, namespace, watchNamespaces } = this.#site;
    const served = new Set(functions.flatMap(({ resource }) => (resource.own ? kindKey(resource) : [])));
    for (const type of functions.flatMap(({ resource, owns, reads }) => [resource, ...owns, ...reads])) {
      if (!served.has(kindKey(type)) && (await serves(client, type))) served.add(kindKey(type));
    }
    const facts = { others: [], serves: (type: TypeRef) => served.has(kindKey(type)) };
    const { source, target } = this.#options;
    // No image is ever pulled.
    const { objects, warnings } = manifestsOf(
      definitions,
      { namespace, watchNamespaces, source, target, registry: 'local' },
      facts,
    );
    return { objects: this.#options.editManifests?.(objects) ?? objects, warnings };
  }

  readonly #imageOf: ImageOf = (name, variables, client) => {
    // Beside a real cluster it is no installed release, must not give way to one, and has no webhook.
    const env = this.#site.embedded
      ? variables
      : { ...variables, STILLPOINT_RELEASE: '', STILLPOINT_ACCOUNT: '', STILLPOINT_ADMISSION: '' };
    const operator = this.#operators.find((each) => each.name === name);
    if (!operator) throw new Error(`The workload ${name} is not one of the functions.`);
    this.#environment.add(env);
    const build = this.#builds?.get(name);
    const { log } = this.#options;
    return { functions: operator.functions, client, env, clock: this.clock, log, build, isStaged: this.#isStaged };
  };
}
