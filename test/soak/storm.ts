// The user changes tenants as fast as the instances can follow, while everything else goes wrong.
import { Backup } from './backup.ts';
import { Dice } from './dice.ts';
import { outages } from './outages.ts';
import { TIMEOUT_S } from './tenant.ts';
import type { World } from './world.ts';

// The user keeps pace with the instances. On a busy machine they would otherwise never get as far as a child.
export const REQUESTS_PER_MOVE = 70;
const MOVES_PER_KILL = 30;
const MOVES_PER_PAUSE = 12;
const MOVES_PER_LAG = 4;
const MOVES_PER_RESTORE = 8;
const MOVES_PER_SWEEP = 50;
// In milliseconds. The longer outlasts a reconcile's timeout, and its Lease.
const PAUSES = { 1500: 1, 7000: 1 };
// The engine gives the dead holder of a Lease 15 s beyond its timeout. The soak cuts that short.
const LEASE_MS = (TIMEOUT_S + 1) * 1000;

/** What befalls the instances. Each step goes with one move. */
export async function* mishaps({ options, lag, fleet, expireLeases }: World) {
  const pauses = new Dice(options.seed, 'pauses').deal(PAUSES);
  for (let move = 1; ; move++) {
    if (move % MOVES_PER_LAG === 1) lag.shift();
    if (move % MOVES_PER_PAUSE === 0) fleet.pauseDue = Number(pauses.next().value);
    if (move % MOVES_PER_KILL === MOVES_PER_KILL / 2) fleet.isKillDue = true;
    yield await expireLeases(LEASE_MS);
  }
}

export async function storm(world: World) {
  const { options, user, fleet, history, tally, install, pause } = world;
  const { seed, moves = 0, restarts = 0, through = [] } = options;
  const backup = new Backup({ ...world, pause: () => pause(REQUESTS_PER_MOVE) }, new Dice(seed, 'backup'));
  const pace = new Dice(seed, 'pace');
  const [mishap, outage] = [mishaps(world), outages(world)];

  /** What happens once, spread evenly over the storm. Two releases run together for most of it. */
  const acts = [
    () => world.startStatusWriter('t1'),
    () => install('new').then(() => fleet.roll(0, 'new')),
    () => world.stopStatusWriter(),
    () => fleet.roll(1, 'new'),
    () => install('old').then(() => fleet.roll(0, 'old').then(() => tally.add('release rolled back'))),
    () => world.setPlansServed(false).then(() => tally.add('version withdrawn')),
    () => world.setPlansServed(true),
    () => fleet.roll(1, 'old'),
  ];
  const movesPerAct = Math.floor(moves / (acts.length + 1));

  /** One that has a workload, and so has got as far as all its children. */
  function pickSettled() {
    const workloads = history.live('Deployment');
    return workloads[pace.below(workloads.length)]?.metadata.name ?? 't0';
  }

  await user.createAll();
  const isIncomplete = () => through.some((name) => !tally.counts[name]);
  for (let move = 1; move <= moves || (isIncomplete() && move <= 10 * moves); move++) {
    await Promise.all([user.move(), mishap.next()]);
    if (move % movesPerAct === 0) await acts.shift()?.();
    if (move % MOVES_PER_RESTORE === 0) await backup.loseAndRestore(pickSettled());
    await pause(pace.below(2 * REQUESTS_PER_MOVE));
    if (move < moves && move % Math.ceil(moves / (restarts + 1)) === 0) await outage.next();
    if (move % MOVES_PER_SWEEP === 0) world.askForSweep();
    if (world.isDone(true)) return;
  }
}
