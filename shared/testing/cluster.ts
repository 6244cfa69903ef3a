import { randomUUID } from 'node:crypto';
import type { KindName } from '../definition/definition.ts';
import { type Duration, toMilliseconds } from '../definition/duration.ts';
import { type Definition, operatorOf } from '../definition/operator.ts';
import { CRD } from '../deploy/installed-kinds.ts';
import type { KubeClient } from '../kube/client.ts';
import { UsageError } from '../kube/errors.ts';
import { sameJson } from '../kube/json.ts';
import { describe, type ObjectRef, refOf, sameKind, type TypeRef } from '../kube/objects.ts';
import { remembered } from '../kube/remembered.ts';
import { applyOne, ensureNamespace, placed } from '../local/apply-all.ts';
import { EmbeddedCluster } from '../local/cluster/embedded-cluster.ts';
import { LocalRuntime, type LocalTarget } from '../local/runtime.ts';
import { markReady, WORKLOAD_CONTROLLERS } from '../local/simulate.ts';
import { embeddedSite } from '../local/sites.ts';
import { createLog } from '../telemetry/log.ts';
import { advance } from './advance.ts';
import { findFaults } from './faults.ts';
import { roundTripFaults } from './round-trip.ts';
import { type SettleOptions, settle } from './settle.ts';
import { declaredKinds, type Found, functionFor, type TestObject, typeNamed } from './test-objects.ts';
import { withCurrent } from './with-current.ts';

export interface TestClusterOptions {
  /** Applied at the start, such as other people's CRDs and the objects that a function reads. */
  objects?: readonly TestObject[];
  /** The host to run on, as for `--target`. `knative`, if left out. */
  target?: LocalTarget;
  /** A minor release of Kubernetes, such as `1.30`. */
  version?: string;
  /** Whether kube-controller-manager runs, and with it garbage collection. Left out, it runs if it was found. */
  controllerManager?: boolean;
}

interface Place {
  /** `default`, if left out. */
  namespace?: string;
}

const TAMPERER = 'stillpoint.tamper';

/** A real API server, in which functions run under their generated accounts as they would once deployed. */
export class TestCluster {
  readonly #embedded: EmbeddedCluster;
  readonly #client: KubeClient;
  readonly #runtime: LocalRuntime;
  readonly #appliedKinds: TypeRef[] = [];
  #releases = new WeakMap<Definition, string>();

  private constructor(embedded: EmbeddedCluster, target: LocalTarget) {
    this.#embedded = embedded;
    this.#client = embedded.client;
    const { STILLPOINT_LOG_LEVEL: level } = process.env;
    const log = level ? createLog({ STILLPOINT_LOG_FORMAT: 'text', ...process.env }) : (): void => {};
    this.#runtime = new LocalRuntime(embeddedSite(embedded), { log, target });
  }

  static async start(
    functions: Definition | readonly Definition[],
    { objects = [], version, controllerManager, target = 'knative' }: TestClusterOptions = {},
  ): Promise<TestCluster> {
    if (target !== 'knative' && target !== 'kubernetes')
      throw new UsageError(`startCluster: target is ${JSON.stringify(target)}. Give knative or kubernetes.`);
    const options = { version, controllerManager, withoutControllers: WORKLOAD_CONTROLLERS };
    const cluster = new TestCluster(await EmbeddedCluster.start({ ...options, onProgress: console.error }), target);
    try {
      await cluster.apply(...objects.filter((object) => sameKind(object, CRD)));
      await cluster.deploy(functions);
      await cluster.apply(...objects.filter((object) => !sameKind(object, CRD)));
      return cluster;
    } catch (error) {
      await cluster.stop();
      throw error;
    }
  }

  /** The path of the administrator's kubeconfig, for kubectl or another client. */
  get kubeconfig(): string {
    return this.#embedded.kubeconfig;
  }

  /**
   * Replaces the functions, as an upgrade would, and causes a sweep.
   * With `staged`, what they would restart goes in waves, as it does once deployed.
   */
  async deploy(functions: Definition | readonly Definition[], { staged = false } = {}): Promise<void> {
    const definitions = [functions].flat();
    // No rollout has a record of what a plain deploy changes, so after one all code counts as a new release.
    if (!staged) this.#releases = new WeakMap();
    const builds = definitions.map(
      (one) => [operatorOf(one).name, remembered(this.#releases, one, randomUUID)] as const,
    );
    await this.#runtime.deploy(definitions, staged ? new Map(builds) : undefined, staged);
  }

  /** Server-side apply, in order. A namespace that is missing is created. */
  async apply(...objects: TestObject[]): Promise<void> {
    for (const given of objects) {
      const object = await placed(this.#client, given, 'default');
      await ensureNamespace(this.#client, object.metadata.namespace);
      this.#appliedKinds.push(refOf(await applyOne(this.#client, object)));
    }
  }

  async get<const Name extends KindName>(kind: Name, name: string, place?: Place): Promise<Found<Name> | undefined> {
    return (await this.#client.get(this.#refTo(kind, name, place))) as Found<Name> | undefined;
  }

  async list<const Name extends KindName>(kind: Name, { namespace = 'default' }: Place = {}): Promise<Found<Name>[]> {
    return (await this.#client.list(this.#typeOf(kind), { namespace })) as unknown as Found<Name>[];
  }

  /** Does not wait for finalizers, nor for garbage collection. */
  async delete(kind: KindName, name: string, place?: Place): Promise<void> {
    await withCurrent(this.#client, this.#refTo(kind, name, place), (live) => this.#client.delete(live));
  }

  /**
   * Edits an object as a person with `kubectl edit` would. A change to its status is stored too.
   *
   * @example await cluster.tamper('Deployment', 'web', ({ spec }) => { spec!.replicas = 9; });
   */
  async tamper<const Name extends KindName>(
    kind: Name,
    name: string,
    edit: (object: Found<Name>) => void,
    place?: Place,
  ): Promise<void> {
    const ref = this.#refTo(kind, name, place);
    const status = await withCurrent(this.#client, ref, async (live) => {
      edit(live as Found<Name>);
      const stored = await this.#client.replace(live, { manager: TAMPERER });
      return sameJson(stored.status, live.status) ? undefined : live.status;
    });
    const options = { manager: TAMPERER, subresource: 'status' };
    if (status) await withCurrent(this.#client, ref, (live) => this.#client.replace({ ...live, status }, options));
  }

  /** Simulates a workload or a pod that is ready, a Job that is complete, a bound claim or a load balancer. */
  async markReady(kind: KindName, name: string, place?: Place): Promise<void> {
    await withCurrent(this.#client, this.#refTo(kind, name, place), (live) => markReady(this.#client, live));
  }

  /**
   * Waits until every event has been handled, and no more follow. It does not wait for timers.
   * With `ready`, it marks everything ready and waits again, until nothing is left to mark.
   */
  settle(options?: SettleOptions): Promise<void> {
    return settle(this.#runtime, this.#client, options);
  }

  /** Runs the sweep, and settles. */
  async sweep(): Promise<void> {
    await this.#runtime.sweep();
    await this.settle();
  }

  /**
   * Moves the functions' clock on, stopping to settle at each time that a parent has asked for.
   * With `ready`, it marks everything ready at each stop, which takes a staged rollout from wave to wave.
   *
   * @example await cluster.advance('24h');
   */
  advance(duration: Duration, options?: SettleOptions): Promise<void> {
    return advance(this.#runtime, this.#client, toMilliseconds(duration, 'The duration'), options);
  }

  /** No function hears of what changes during `work`, as if the events had been lost. */
  async withoutEvents(work: () => unknown): Promise<void> {
    this.#runtime.stopSources();
    try {
      await work();
    } finally {
      await this.#runtime.startSources();
    }
  }

  /** Applies a parent, and rejects unless its function is deterministic and silent, repairs drift, and survives a restore and conversion. */
  async check(parent: TestObject): Promise<void> {
    const fn = functionFor(this.#runtime.functions, parent);
    if (!fn) throw new UsageError(`No function reconciles ${parent.kind} (${parent.apiVersion}).`);
    await this.apply(parent);
    const ref = refOf(await placed(this.#client, parent, 'default'));
    const subject = {
      fn,
      ref: { ...ref, apiVersion: fn.resource.apiVersion },
      client: this.#client,
      runtime: this.#runtime,
    };
    const faults = [...(await findFaults(subject)), ...(await roundTripFaults(subject))];
    if (faults.length > 0) throw new Error([`${fn.name} has faults, given ${describe(ref)}:`, ...faults].join('\n- '));
  }

  async stop(): Promise<void> {
    await this.#runtime.stop();
    await this.#embedded.stop();
  }

  #typeOf(kind: KindName): TypeRef {
    const intercepted = this.#runtime.operators.flatMap(({ webhooks }) => webhooks.map(({ resource }) => resource));
    return typeNamed(kind, [...declaredKinds(this.#runtime.functions), ...intercepted, ...this.#appliedKinds]);
  }

  #refTo(kind: KindName, name: string, { namespace = 'default' }: Place = {}): ObjectRef {
    return { ...this.#typeOf(kind), namespace, name };
  }
}

/**
 * Starts a cluster with these functions or operators in it. Call `stop` when done.
 *
 * @example const cluster = await startCluster(website);
 */
export const startCluster = TestCluster.start;

/** `check`, in a cluster of its own. */
export async function checkFunction(fn: Definition, parent: TestObject, options?: TestClusterOptions): Promise<void> {
  const cluster = await startCluster(fn, options);
  await cluster.check(parent).finally(() => cluster.stop());
}
