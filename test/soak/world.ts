// All that one run of the soak plays on: its namespaces, its actors, and the records from which it is judged.
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { FUNCTION_LABEL, RELEASE_ANNOTATION } from '../../shared/definition/names.ts';
import type { FollowedChange } from '../../shared/local/follow.ts';
import { eventOf } from '../../shared/local/knative/api-server-source.ts';
import type { Fault, Recorded } from '../support/proxy.ts';
import { until } from '../support/until.ts';
import { startAccounts } from './accounts.ts';
import { apiFaults } from './api-faults.ts';
import { Audit } from './audit.ts';
import { FaultyBroker } from './broker.ts';
import type { ControlPlane } from './control-plane.ts';
import { Dice, Tally } from './dice.ts';
import { bundleTenant, Fleet, type Replacements } from './fleet.ts';
import { ACCOUNT, History, TENANT } from './history.ts';
import { Lag } from './lag.ts';
import { servePlans, writeStatusBusily } from './neighbours.ts';
import { runPods } from './pods.ts';
import { PLAN } from './tenant.ts';
import { User } from './user.ts';
import { wrongWrites } from './verdict.ts';
import { wrongWaves } from './wave-verdict.ts';

export interface SoakOptions {
  /** Fixes what each actor draws. How their actions interleave is up to the machine. */
  seed: number;
  /** On `kubernetes`, instances watch for themselves, and the broker carries only sweeps. */
  target?: 'knative' | 'kubernetes';
  tenants: number;
  /** The storm is one of releases that restart pods. It lasts until they are through, and takes none of the next three. */
  rollouts?: boolean;
  /** How often the user changes something, which is the length of the storm. */
  moves?: number;
  /** Of the API server, spread evenly over the storm. At every second one, etcd goes back to the one before. */
  restarts?: number;
  /** On a slow machine, the storm goes on until each of these has happened. */
  through?: string[];
  replacements?: Replacements;
  /** Ends soon after the first wrong write. */
  failFast?: boolean;
}

export type World = Awaited<ReturnType<typeof createWorld>>;

const IDLE_MS = 100;
const SLOW_ANSWER_MS = 1000;
// Longer than the longest delay of a request or an event.
const QUIET_MS = 1600;
// The watches do not keep step, so the cause of a very recent write may be still to come.
const WATCH_LAG_MS = 1000;
const SWEEP = { attributes: { type: 'dev.knative.sources.ping', source: '/soak' }, body: '' };

let serial = 0;

export async function createWorld(plane: ControlPlane, options: SoakOptions) {
  const { seed, tenants, replacements = {}, target = 'knative' } = options;
  const isWatching = target === 'kubernetes';
  const { embedded } = plane;
  const { client } = embedded;
  const [namespace, mirror, home] = ['tenants', 'mirror', 'home'].map((role) => `${role}-${++serial}`);
  for (const name of [namespace, mirror, home])
    await client.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
  await client.create({ ...PLAN, metadata: { namespace, name: 'plan' } });

  const tally = new Tally();
  const audit = new Audit();
  const log: string[] = [];
  const history = new History(client, [namespace, mirror, home]);
  const stage = { client, namespace, mirror, tenants, deleters: audit.deleters, tally };
  const user = new User(stage, new Dice(seed, 'user'), options.rollouts);
  const broker = new FaultyBroker(new Dice(seed, 'events'), tally, () => fleet.urls);
  const [sink, accounts] = await Promise.all([broker.listen(), startAccounts()]);
  const faults = apiFaults(new Dice(seed, 'api'), tally);
  const lag = new Lag(new Dice(seed, 'lag'), tally);
  const state = {
    api: 'faulty' as 'faulty' | 'down' | 'sound',
    isAnnouncing: true,
    installed: 'old',
    arePlansServed: true,
    /** Dry runs too. */
    writes: [] as string[],
    /** Those that the history does not show, as when a restore of etcd has undone them. */
    otherProblems: [] as string[],
  };
  let lastActivity = 0;
  let requests = 0;
  let latest: Recorded | undefined;
  let trap: { ending: string; spring(letPass: () => void): void } | undefined;
  const isDown = () => state.api === 'down';

  async function intercept(request: Recorded, sender: number): Promise<Fault | undefined> {
    lastActivity = Date.now();
    requests++;
    if (request.write || request.dryRun) state.writes.push(`${request.method} ${request.url}`);
    audit.note(request, sender, history.position);
    if (request.write && trap && request.path.endsWith(trap.ending)) {
      const { spring } = trap;
      trap = undefined;
      await new Promise<void>((letPass) => spring(letPass));
    }
    const fault = state.api === 'faulty' ? await faults(request) : undefined;
    if (!fault) latest = request;
    return isDown() ? 'reset' : fault;
  }

  history.onChange = (change: FollowedChange) => {
    const { kind, metadata } = change.object;
    lastActivity = Date.now();
    tally.add(`${kind} ${change.type.toLowerCase()}`);
    if (kind === 'Lease' || kind === ACCOUNT.kind || !state.isAnnouncing) return;
    if (!isWatching)
      broker.publish(eventOf(change, kind === 'Secret' ? 'Reference' : 'Resource', embedded.access.server));
    // The API server may be going down.
    if (kind === 'Tenant' && change.type === 'DELETED' && state.api === 'faulty')
      user.onGone(metadata.name).catch(() => {});
  };

  const fleet = new Fleet({
    embedded,
    tally,
    lag,
    intercept,
    bundle: await bundleTenant(path.join(embedded.folder, `${home}.mjs`), replacements),
    size: isWatching ? 2 : 3,
    release: state.installed,
    env: {
      ...(!isWatching && { K_SINK: sink.url }),
      STILLPOINT_TARGET: target,
      STILLPOINT_ACCOUNT: 'tenant',
      ACCOUNTS_URL: accounts.url,
      STILLPOINT_NAMESPACE: home,
      STILLPOINT_WATCH_NAMESPACES: namespace,
    },
    onLine: (line) => log.push(line),
  });
  const stopPods = runPods(client, history, isDown);
  let stopStatusWriter = async () => {};

  function install(release: string) {
    state.installed = release;
    const marks = { labels: { [FUNCTION_LABEL]: 'tenant' }, annotations: { [RELEASE_ANNOTATION]: release } };
    return client.apply({ ...ACCOUNT, metadata: { namespace: home, name: 'tenant', ...marks } }, { manager: 'user' });
  }

  const harm = (count?: number) => [
    ...state.otherProblems,
    ...wrongWrites(history, audit, count),
    ...wrongWaves(history, audit.stateLosses, count),
  ];

  return {
    ...stage,
    ...{ plane, options, isWatching, home, state, audit, history, log, user, broker, accounts, lag, fleet },
    install,
    /** The wrong writes so far. */
    harm: () => harm(),
    /** Whether a run that fails fast has its answer. */
    isDone: (isStormy = false) =>
      !!options.failFast &&
      harm(isStormy ? history.entries.findLastIndex(({ time }) => time < Date.now() - WATCH_LAG_MS) + 1 : undefined)
        .length > 0,
    askForSweep: () => broker.publish(SWEEP),

    setPlansServed(isServed: boolean) {
      state.arePlansServed = isServed;
      return servePlans(client, isServed);
    },

    startStatusWriter(name: string) {
      stopStatusWriter = writeStatusBusily(client, { ...TENANT, namespace, name }, tally, isDown);
    },
    stopStatusWriter: () => stopStatusWriter(),

    async expireLeases(olderThanMs: number) {
      for (const lease of history.live('Lease')) {
        const renewed = Date.parse(lease.spec.renewTime);
        if (renewed === 0 || Date.now() - renewed < olderThanMs) continue;
        const value = '1970-01-01T00:00:00.000000Z';
        // It fails if the Lease has moved on, which is as it should be.
        await client.patchUnchanged(lease, [{ op: 'replace', path: '/spec/renewTime', value }]).catch(() => {});
      }
    },

    /** Keeps the next write to a path with this ending from the API server. Resolves, once it has come, with the way to let it pass. */
    holdWrite: (ending: string) =>
      new Promise<() => void>((spring) => {
        trap = { ending, spring };
      }),

    /** Waits until the instances have sent this many requests, or have nothing to do. */
    async pause(count: number) {
      const end = requests + count;
      do await sleep(10);
      while (requests < end && Date.now() - lastActivity < (latest?.code ? IDLE_MS : SLOW_ANSWER_MS));
    },

    quiet() {
      lastActivity = Date.now();
      return until(() => broker.pending === 0 && Date.now() - lastActivity > QUIET_MS, 'quiet');
    },

    async start() {
      await install(state.installed);
      await Promise.all([history.start(), fleet.start()]);
    },

    async stop() {
      await Promise.all([stopStatusWriter(), stopPods()]);
      history.stop();
      broker.loseAll();
      await fleet.stop();
      sink.close();
      accounts.close();
      await servePlans(client, true);
    },
  };
}
