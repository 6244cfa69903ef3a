// A storm of faults, then calm and one sweep, then the verdict.
import { until } from '../support/until.ts';
import type { ControlPlane } from './control-plane.ts';
import type { History } from './history.ts';
import { outrunWatch, overtakeWrite } from './races.ts';
import { rolloutStorm } from './rollout-storm.ts';
import { storm } from './storm.ts';
import { wrongState } from './verdict.ts';
import { rolloutsIn } from './wave-verdict.ts';
import { createWorld, type SoakOptions, type World } from './world.ts';

const PATIENCE_MS = 60_000;
const UNANNOUNCED_MOVES = 10;

export async function soak(plane: ControlPlane, options: SoakOptions) {
  const world = await createWorld(plane, options);
  const { history, log, tally } = world;
  try {
    await world.start();
    await (options.rollouts ? rolloutStorm(world) : storm(world));
    if (!world.isDone(true)) await endStorm(world);
    const unsettled = await calm(world);
    for (const { needsWave } of rolloutsIn(history).flatMap(({ restarts }) => restarts))
      if (needsWave) tally.add('restarted in a wave');
    const mishaps = ['instance crashed', 'answer 500', 'answer 400'].filter((name) => tally.counts[name]);
    return { problems: [...new Set(world.harm()), ...unsettled, ...mishaps], counts: tally.counts, history, log };
  } finally {
    await world.stop();
  }
}

/** Every event is lost, and so are those of the last few moves. Only the sweep can mend what is then wrong. */
async function endStorm(world: World) {
  const { state, broker, fleet, user, history } = world;
  await world.stopStatusWriter();
  state.isAnnouncing = false;
  state.api = 'sound';
  broker.isFaulty = false;
  broker.loseAll();
  await fleet.heal();
  for (let move = 0; move < UNANNOUNCED_MOVES; move++) await user.move();
  await world.quiet();
  await world.expireLeases(0);
  await history.catchUp();
  state.isAnnouncing = true;
}

/** Returns what the first step to find anything has found. */
async function calm(world: World) {
  const steps = world.options.rollouts
    ? [sweepOnce, sweepAgain]
    : [sweepOnce, editBesideStatusWriter, stageRaces, sweepAgain];
  for (const step of steps) {
    if (world.isDone()) break;
    const problems = await step(world);
    if (problems.length > 0) return problems;
  }
  return [];
}

const unsettledIn = ({ history, accounts }: World) => wrongState(history, accounts.releases);

const patiently = (world: World, isReached: () => boolean) =>
  until(() => world.isDone() || isReached(), '', PATIENCE_MS).catch(() => {});

/** For a host that has no broker to be idle: its watches and retries back off, and then nothing shows them. */
const mended = (world: World) => patiently(world, () => unsettledIn(world).length === 0);

async function sweep({ askForSweep, quiet, history }: World) {
  askForSweep();
  await quiet();
  await until(() => !hasGarbage(history), 'the garbage collector');
  await quiet();
  await history.catchUp();
}

async function sweepOnce(world: World) {
  await sweep(world);
  if (world.isWatching) await mended(world);
  // A rollout goes on by its timers, with nothing to see in between.
  await patiently(world, () => !isRollingOut(world.history));
  await world.quiet();
  return unsettledIn(world);
}

/** No sweep helps here, so the edit must be noticed, and must get past the other writer. */
async function editBesideStatusWriter(world: World) {
  const { history, user } = world;
  const name = history.live('Tenant')[0]?.metadata.name ?? 't0';
  world.startStatusWriter(name);
  const { release } = (await user.edit(name)).spec;
  await until(() => history.live('Tenant').some(({ spec }) => spec.release === release), 'the edit');
  await mended(world);
  const starved = unsettledIn(world).map((what) => `Beside a busy status writer, ${what}`);
  await world.stopStatusWriter();
  await world.quiet();
  return starved;
}

async function stageRaces(world: World) {
  const { name } = world.history.live('Tenant')[0].metadata;
  const stage = { ...world, settled: () => mended(world).then(world.quiet) };
  await overtakeWrite(stage, name);
  if (world.isWatching) await outrunWatch(stage, name);
  world.tally.add('races staged');
  await world.history.catchUp();
  return unsettledIn(world).map((what) => `After the races, ${what}`);
}

async function sweepAgain(world: World) {
  const { history, accounts, state } = world;
  const [versions, calls] = [history.entries.length, accounts.calls];
  state.writes = [];
  await sweep(world);
  return [
    ...state.writes.map((write) => `A further sweep sent ${write}`),
    ...(accounts.calls > calls ? ['A further sweep called the account service'] : []),
    ...history.entries
      .slice(versions)
      .map(({ object }) => `A further sweep changed ${object.kind} ${object.metadata.name}`),
  ];
}

const isRollingOut = (history: History) =>
  history.live('Tenant').some(({ status }) => ['waiting', 'moving'].includes(status?.stillpoint?.rollout?.standing));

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
