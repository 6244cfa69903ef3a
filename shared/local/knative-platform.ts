// `--target knative`: events reach the functions through the stand-ins for Knative.
import { sweepSourceOf } from '../definition/names.ts';
import { PING_SOURCE } from '../deploy/installed-kinds.ts';
import { isAlarm } from '../deploy/sources.ts';
import type { Clock } from '../dispatch/instance.ts';
import { type KubeObject, type LiveObject, sameKind } from '../kube/objects.ts';
import { createApp } from '../runtime/app.ts';
import { follow } from './follow.ts';
import { eventOf } from './knative/api-server-source.ts';
import type { BrokerObserver, Delivery } from './knative/broker.ts';
import { type KnativeOptions, LocalKnative } from './knative/knative.ts';
import type { ImageOf, Platform } from './platform.ts';
import type { Site } from './sites.ts';
import { describeEvent, isWork } from './stillness.ts';

export interface KnativePlatformOptions extends BrokerObserver, Pick<KnativeOptions, 'log' | 'runAdapter'> {
  /** Whether the sweep also runs on its schedule. That would make a test depend on the time of day. */
  scheduledSweeps?: boolean;
}

const EVERY_MINUTE = '* * * * *';

export class KnativePlatform implements Platform {
  readonly #site: Site;
  readonly #clock: Clock;
  readonly #hasScheduledSweeps: boolean;
  readonly #knative: LocalKnative;
  #following = new AbortController();

  constructor(site: Site, clock: Clock, imageOf: ImageOf, { scheduledSweeps, ...options }: KnativePlatformOptions) {
    this.#site = site;
    this.#clock = clock;
    this.#hasScheduledSweeps = !!scheduledSweeps;
    this.#knative = new LocalKnative({
      ...options,
      client: site.client,
      clientOf: site.clientOf,
      run: (...workload) => {
        const { functions, ...hosting } = imageOf(...workload);
        return createApp(functions, hosting);
      },
    });
  }

  get pending(): Delivery[] {
    return this.#knative.pending;
  }

  get work(): string[] {
    return this.pending
      .filter((delivery) => isWork(delivery, this.#clock.now()))
      .map(({ event }) => `an answer to ${describeEvent(event)}`);
  }

  async apply(objects: readonly KubeObject[]): Promise<void> {
    await this.#knative.apply(objects);
    await this.#schedulePings(objects.filter((object) => sameKind(object, PING_SOURCE)));
  }

  sweep(functionName: string): Promise<void> {
    return this.#knative.ping(sweepSourceOf(functionName));
  }

  hint(object: LiveObject): Promise<void> {
    const { origin } = this.#site.client.connection.server;
    return this.#knative.send(eventOf({ type: 'MODIFIED', object }, 'Resource', origin));
  }

  restartFunctions(): Promise<void> {
    return this.#knative.restartServices();
  }

  stopSources(): void {
    this.#knative.stopSources();
  }

  startSources(): Promise<void> {
    return this.#knative.startSources();
  }

  isCaughtUp(): Promise<boolean> {
    return this.#knative.isCaughtUp();
  }

  stop(): Promise<void> {
    this.#following.abort();
    return this.#knative.stop();
  }

  async #schedulePings(sources: KubeObject[]): Promise<void> {
    const { pings } = this.#knative;
    const { client, namespace, embedded } = this.#site;
    this.#following.abort();
    this.#following = new AbortController();
    pings.clear();
    for (const sweep of this.#hasScheduledSweeps ? sources.filter((source) => !isAlarm(source)) : []) {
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
