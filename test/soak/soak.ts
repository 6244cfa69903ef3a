// A storm of faults, then calm and one sweep, then the verdict.
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { FUNCTION_LABEL, RELEASE_ANNOTATION } from '../../shared/definition/names.ts';
import type { Change } from '../../shared/local/follow.ts';
import { eventOf } from '../../shared/local/knative/api-server-source.ts';
import type { Fault, Recorded } from '../support/proxy.ts';
import { until } from '../support/until.ts';
import { startAccounts } from './accounts.ts';
import { apiFaults } from './api-faults.ts';
import { Audit } from './audit.ts';
import { Backup } from './backup.ts';
import { FaultyBroker } from './broker.ts';
import type { ControlPlane } from './control-plane.ts';
import { Dice, Tally } from './dice.ts';
import { bundleTenant, Fleet, type Replacements } from './fleet.ts';
import { ACCOUNT, History, TENANT } from './history.ts';
import { Lag } from './lag.ts';
import { servePlans, writeStatusBusily } from './neighbours.ts';
import { outrunWatch, overtakeWrite } from './races.ts';
import { PLAN, TIMEOUT_S } from './tenant.ts';
import { User } from './user.ts';
import { wrongState, wrongWrites } from './verdict.ts';

export interface SoakOptions {
  /** Fixes what each actor draws. How their actions interleave is up to the machine. */
  seed: number;
  /** On `kubernetes`, instances watch for themselves, and the broker carries only sweeps. */
  target?: 'knative' | 'kubernetes';
  /** How often the user changes something, which is the length of the storm. */
  moves: number;
  tenants: number;
  /** Of the API server, spread evenly over the storm. At every second one, etcd goes back to the one before. */
  restarts: number;
  /** On a slow machine, the storm goes on until each of these has happened. */
  through?: string[];
  replacements?: Replacements;
  /** Ends soon after the first wrong write. */
  failFast?: boolean;
}

// The user keeps pace with the instances. On a busy machine they would otherwise never get as far as a child.
const REQUESTS_PER_MOVE = 70;
const IDLE_MS = 100;
const SLOW_ANSWER_MS = 1000;
const MOVES_PER_KILL = 30;
const MOVES_PER_PAUSE = 12;
// In milliseconds. The longer outlasts a reconcile's timeout, and its Lease.
const PAUSES = { 1500: 1, 7000: 1 };
const MOVES_PER_LAG = 4;
const MOVES_PER_RESTORE = 8;
const PATIENCE_MS = 60_000;
const UNANNOUNCED_MOVES = 10;
// The watches do not keep step, so the cause of a very recent write may be still to come.
const WATCH_LAG = 50;
// Longer than the longest delay of a request or an event.
const QUIET_MS = 1600;
// The engine gives the dead holder of a Lease 15 s beyond its timeout. The soak cuts that short.
const LEASE_MS = (TIMEOUT_S + 1) * 1000;
const SWEEP = { attributes: { type: 'dev.knative.sources.ping', source: '/soak' }, body: '' };

let serial = 0;

export async function soak(plane: ControlPlane, options: SoakOptions) {
  const { seed, moves, tenants, restarts, through = [], replacements = {}, failFast, target = 'knative' } = options;
  const isWatching = target === 'kubernetes';
  const { embedded } = plane;
  const { client } = embedded;
  const [namespace, mirror, home] = ['tenants', 'mirror', 'home'].map((role) => `${role}-${++serial}`);
  for (const name of [namespace, mirror, home])
    await client.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
  await client.create({ ...PLAN, metadata: { namespace, name: 'plan' } });

  const tally = new Tally();
  const audit = new Audit();
  const { deleters } = audit;
  const log: string[] = [];
  const history = new History(client, [namespace, mirror, home]);
  const user = new User({ client, namespace, mirror, tenants, deleters, tally }, new Dice(seed, 'user'));
  const stage = { client, namespace, mirror, deleters, tally, pause: () => pause(REQUESTS_PER_MOVE) };
  const backup = new Backup(stage, new Dice(seed, 'backup'));
  const broker = new FaultyBroker(new Dice(seed, 'events'), tally, () => fleet.urls);
  const [sink, accounts] = await Promise.all([broker.listen(), startAccounts()]);
  const faults = apiFaults(new Dice(seed, 'api'), tally);
  const lag = new Lag(new Dice(seed, 'lag'), tally);
  /** Found in the times that a restore of etcd has undone. */
  const undoneProblems: string[] = [];
  let installed = 'old';
  let arePlansServed = true;
  let api: 'faulty' | 'down' | 'sound' = 'faulty';
  let isAnnouncing = true;
  let writes: string[] = [];
  let lastActivity = 0;
  let requests = 0;
  let latest: Recorded | undefined;
  let trap: { ending: string; spring(letPass: () => void): void } | undefined;

  async function intercept(request: Recorded, sender: number): Promise<Fault | undefined> {
    lastActivity = Date.now();
    requests++;
    if (request.write || request.dryRun) writes.push(`${request.method} ${request.url}`);
    audit.note(request, sender, history.position);
    if (request.write && trap && request.path.endsWith(trap.ending)) {
      const { spring } = trap;
      trap = undefined;
      await new Promise<void>((letPass) => spring(letPass));
      lastActivity = Date.now();
    }
    const fault = api === 'faulty' ? await faults(request) : undefined;
    if (!fault) latest = request;
    return api === 'down' ? 'reset' : fault;
  }

  history.onChange = (change: Change) => {
    const { kind, metadata } = change.object;
    lastActivity = Date.now();
    tally.add(`${kind} ${change.type.toLowerCase()}`);
    if (kind === 'Lease' || kind === ACCOUNT.kind || !isAnnouncing) return;
    if (!isWatching)
      broker.publish(eventOf(change, kind === 'Secret' ? 'Reference' : 'Resource', embedded.access.server));
    // The API server may be going down.
    if (kind === 'Tenant' && change.type === 'DELETED' && api === 'faulty') user.onGone(metadata.name).catch(() => {});
  };

  const fleet = new Fleet({
    embedded,
    tally,
    lag,
    intercept,
    bundle: await bundleTenant(path.join(embedded.folder, `${home}.mjs`), replacements),
    size: isWatching ? 2 : 3,
    release: 'old',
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

  async function expireLeases(olderThanMs: number) {
    for (const lease of history.live('Lease')) {
      const renewed = Date.parse(lease.spec.renewTime);
      if (renewed === 0 || Date.now() - renewed < olderThanMs) continue;
      const value = '1970-01-01T00:00:00.000000Z';
      // It fails if the Lease has moved on, which is as it should be.
      await client.patchUnchanged(lease, [{ op: 'replace', path: '/spec/renewTime', value }]).catch(() => {});
    }
  }

  /** @param whileAlone Runs when only the soak can write. */
  async function restartApiServer(whileDown: () => Promise<void>, whileAlone: () => Promise<void>) {
    const restarting = plane.restart(whileDown, () => history.start().then(whileAlone));
    // Nothing more may be written until the history is watching again.
    api = 'down';
    history.stop();
    await restarting;
    api = 'faulty';
    tally.add('API server restarted');
  }

  /** Returns the way back. The accounts go back with etcd, since no controller could know what they have been through. */
  async function backUpEtcd() {
    let restore: () => Promise<void>;
    let rewinds: (() => void)[];
    await restartApiServer(
      async () => {
        restore = await plane.backUpEtcd();
      },
      async () => {
        rewinds = [history.backUp(), audit.backUp(), accounts.backUp()];
      },
    );
    return async () => {
      // A process that sleeps through a restore cannot tell, once etcd has passed its position again.
      await fleet.awake();
      api = 'down';
      await history.catchUp();
      undoneProblems.push(...wrongWrites(history, audit).map((what) => `Before etcd was restored, ${what}`));
      await restartApiServer(
        async () => {
          await restore();
          for (const rewind of rewinds) rewind();
        },
        async () => void (await Promise.all([install(installed), setPlansServed(arePlansServed)])),
      );
      tally.add('etcd restored');
    };
  }

  let restoreEtcd: (() => Promise<void>) | undefined;
  async function backUpOrRestoreEtcd() {
    restoreEtcd = restoreEtcd ? void (await restoreEtcd()) : await backUpEtcd();
  }

  async function pause(count: number) {
    const end = requests + count;
    do await sleep(10);
    while (requests < end && Date.now() - lastActivity < (latest?.code ? IDLE_MS : SLOW_ANSWER_MS));
  }

  function setPlansServed(isServed: boolean) {
    arePlansServed = isServed;
    return servePlans(client, isServed);
  }

  function install(release: string) {
    installed = release;
    const marks = { labels: { [FUNCTION_LABEL]: 'tenant' }, annotations: { [RELEASE_ANNOTATION]: release } };
    return client.apply({ ...ACCOUNT, metadata: { namespace: home, name: 'tenant', ...marks } }, { manager: 'user' });
  }

  let stopStatusWriter = async () => {};
  function startStatusWriter(name: string) {
    stopStatusWriter = writeStatusBusily(client, { ...TENANT, namespace, name }, tally, () => api === 'down');
  }

  /** What happens once, spread evenly over the storm. Two releases run together for most of it. */
  const acts = [
    () => startStatusWriter('t1'),
    () => install('new').then(() => fleet.roll(0, 'new')),
    () => stopStatusWriter(),
    () => fleet.roll(1, 'new'),
    () => install('old').then(() => fleet.roll(0, 'old').then(() => tally.add('release rolled back'))),
    () => setPlansServed(false).then(() => tally.add('version withdrawn')),
    () => setPlansServed(true),
    () => fleet.roll(1, 'old'),
  ];

  /** One that has a workload, and so has got as far as all its children. */
  function pickSettled(dice: Dice) {
    const workloads = history.live('Deployment');
    return workloads[dice.below(workloads.length)]?.metadata.name ?? 't0';
  }

  async function storm() {
    const movesPerAct = Math.floor(moves / (acts.length + 1));
    const pace = new Dice(seed, 'pace');
    const pauses = pace.deal(PAUSES);
    await user.createAll();
    const isIncomplete = () => through.some((name) => !tally.counts[name]);
    for (let move = 1; move <= moves || (isIncomplete() && move <= 10 * moves); move++) {
      if (move % MOVES_PER_LAG === 1) lag.shift();
      if (move % MOVES_PER_PAUSE === 0) fleet.pauseDue = Number(pauses.next().value);
      await Promise.all([user.move(), expireLeases(LEASE_MS)]);
      if (move % movesPerAct === 0) await acts.shift()?.();
      if (move % MOVES_PER_RESTORE === 0) await backup.loseAndRestore(pickSettled(pace));
      await pause(pace.below(2 * REQUESTS_PER_MOVE));
      if (move % MOVES_PER_KILL === MOVES_PER_KILL / 2) fleet.isKillDue = true;
      if (move < moves && move % Math.ceil(moves / (restarts + 1)) === 0) await backUpOrRestoreEtcd();
      if (move % 50 === 0) broker.publish(SWEEP);
      if (failFast && wrongWrites(history, audit, history.entries.length - WATCH_LAG).length > 0) return;
    }
  }

  const quiet = () => until(() => broker.pending === 0 && Date.now() - lastActivity > QUIET_MS, 'quiet');

  /** Every event is lost, and so are those of the last few moves. Only the sweep can mend what is then wrong. */
  async function endStorm() {
    await stopStatusWriter();
    isAnnouncing = false;
    api = 'sound';
    broker.isFaulty = false;
    broker.loseAll();
    await fleet.heal();
    for (let move = 0; move < UNANNOUNCED_MOVES; move++) await user.move();
    await quiet();
    await expireLeases(0);
    await history.catchUp();
    isAnnouncing = true;
  }

  async function sweep() {
    broker.publish(SWEEP);
    await quiet();
    await until(() => !hasGarbage(history), 'the garbage collector');
    await quiet();
    await history.catchUp();
  }

  /** For a host that has no broker to be idle: its watches and retries back off, and then nothing shows them. */
  const mended = () =>
    until(() => isDone() || wrongState(history, accounts.releases).length === 0, '', PATIENCE_MS).catch(() => {});

  /** No sweep helps here, so the edit must be noticed, and must get past the other writer. */
  async function editBesideStatusWriter() {
    const name = history.live('Tenant')[0]?.metadata.name ?? 't0';
    startStatusWriter(name);
    const { release } = (await user.edit(name)).spec;
    await until(() => history.live('Tenant').some(({ spec }) => spec.release === release), 'the edit');
    await mended();
    const starved = wrongState(history, accounts.releases).map((what) => `Beside a busy status writer, ${what}`);
    await stopStatusWriter();
    await quiet();
    return starved;
  }

  async function stageRaces() {
    const name = history.live('Tenant')[0].metadata.name;
    const holdWrite = (ending: string) =>
      new Promise<() => void>((spring) => {
        trap = { ending, spring };
      });
    const settled = async () => {
      lastActivity = Date.now();
      await mended();
      await quiet();
    };
    const stage = { user, history, lag, holdWrite, settled };
    await overtakeWrite(stage, name);
    if (isWatching) await outrunWatch(stage, name);
    tally.add('races staged');
  }

  const harm = () => [...undoneProblems, ...wrongWrites(history, audit)];
  const isDone = () => failFast && harm().length > 0;
  const resultWith = (problems: string[]) => ({
    problems: [...harm(), ...problems],
    counts: tally.counts,
    history,
    log,
  });

  try {
    await install('old');
    await Promise.all([history.start(), fleet.start()]);
    await storm();
    await endStorm();
    if (isDone()) return resultWith([]);
    await sweep();
    if (isWatching) await mended();
    const unsettled = wrongState(history, accounts.releases);
    if (unsettled.length === 0) unsettled.push(...(await editBesideStatusWriter()));
    if (unsettled.length === 0) {
      await stageRaces();
      await history.catchUp();
      unsettled.push(...wrongState(history, accounts.releases).map((what) => `After the races, ${what}`));
    }
    if (isDone()) return resultWith(unsettled);

    const [versions, calls] = [history.entries.length, accounts.calls];
    writes = [];
    await sweep();
    const noise = [
      ...writes.map((write) => `A further sweep sent ${write}`),
      ...(accounts.calls > calls ? ['A further sweep called the account service'] : []),
      ...history.entries
        .slice(versions)
        .map(({ object }) => `A further sweep changed ${object.kind} ${object.metadata.name}`),
    ];
    const mishaps = ['instance crashed', 'answer 500', 'answer 400'].filter((name) => tally.counts[name]);
    return resultWith([...unsettled, ...noise, ...mishaps]);
  } finally {
    await stopStatusWriter();
    history.stop();
    broker.loseAll();
    await fleet.stop();
    sink.close();
    accounts.close();
    await servePlans(client, true);
  }
}

/** Whether the garbage collector has work left, which is not the function's to do. */
function hasGarbage(history: History) {
  const uids = new Set(history.live('Tenant').map(({ metadata }) => metadata.uid));
  return history
    .live()
    .some(
      ({ metadata: { ownerReferences = [], finalizers = [] } }) =>
        finalizers.includes('foregroundDeletion') || ownerReferences.some(({ uid }) => !uids.has(uid)),
    );
}
