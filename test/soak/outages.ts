// Restarts of the API server. At one etcd is backed up, and at the next it is restored.
import type { World } from './world.ts';

/** @param whileAlone Runs when only the soak can write. */
async function restart(world: World, whileDown: () => Promise<void>, whileAlone: () => Promise<void>) {
  const { plane, history, state, tally } = world;
  const restarting = plane.restart(whileDown, () => history.start().then(whileAlone));
  // Nothing more may be written until the history is watching again.
  state.api = 'down';
  history.stop();
  await restarting;
  state.api = 'faulty';
  tally.add('API server restarted');
}

/** Each step is one restart. */
export async function* outages(world: World) {
  const { plane, history, audit, accounts, fleet, state, tally } = world;
  for (;;) {
    const waysBack: (() => unknown)[] = [];
    yield await restart(
      world,
      async () => void waysBack.push(await plane.backUpEtcd()),
      // The accounts go back with etcd, since no controller could know what they have been through.
      async () => void waysBack.push(history.backUp(), audit.backUp(), accounts.backUp()),
    );

    // A process that sleeps through a restore cannot tell, once etcd has passed its position again.
    await fleet.awake();
    state.api = 'down';
    await history.catchUp();
    state.otherProblems = world.harm();
    await restart(
      world,
      async () => void (await Promise.all(waysBack.map((goBack) => goBack()))),
      async () =>
        void (await Promise.all([world.install(state.installed), world.setPlansServed(state.arePlansServed)])),
    );
    yield tally.add('etcd restored');
  }
}
