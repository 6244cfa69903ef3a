// Releases that restart pods follow one another, and the rollout's state is lost, amid the faults of any storm.
import { setTimeout as sleep } from 'node:timers/promises';
import { rolloutStateOf } from '../../shared/definition/names.ts';
import { hasCode } from '../../shared/kube/errors.ts';
import { conditionOf, type LiveObject } from '../../shared/kube/objects.ts';
import { CONFIG_MAP } from './history.ts';
import { mishaps, REQUESTS_PER_MOVE } from './storm.ts';
import { BAD, commandOf } from './tenant.ts';
import type { World } from './world.ts';

// A rollout goes by the clock, and a user who kept pace with idle instances would leave it no tenant to move.
const MOVE_MS = 500;
// A lost event waits for the sweep, and so does a rollout whose state has gone.
const MOVES_PER_SWEEP = 6;
const MOST_MOVES = 150;

export async function rolloutStorm(world: World) {
  const { client, home, tenants, user, fleet, history, audit, tally } = world;
  const state = { ...CONFIG_MAP, namespace: home, name: rolloutStateOf('tenant') };
  const mishap = mishaps(world);
  let moves = 0;

  async function stormUntil(what: string, isReached: () => unknown, isUserBusy = true) {
    for (const end = moves + MOST_MOVES; !world.isDone(true) && !(await isReached()); moves++) {
      if (moves === end) return void world.state.otherProblems.push(`A rollout was stuck before ${what}`);
      await Promise.all([isUserBusy && user.move(), mishap.next(), sleep(MOVE_MS)]);
      await world.pause(REQUESTS_PER_MOVE);
      if (moves % MOVES_PER_SWEEP === 0) world.askForSweep();
    }
    tally.add(what);
  }

  async function release(name: string) {
    if (world.isDone(true)) return;
    await world.install(name);
    for (const index of fleet.urls.keys()) await fleet.roll(index, name);
    world.askForSweep();
  }

  /** Returns false if the function has got there first. */
  async function loseState(lose: (live: LiveObject) => Promise<unknown>) {
    const live = await client.get(state);
    if (!live) return false;
    try {
      await lose(live);
    } catch (error) {
      if (hasCode(error, 409)) return false;
      throw error;
    }
    audit.stateLosses.push(Number(await client.latestVersion(CONFIG_MAP, { namespace: home })));
    return true;
  }

  const running = (command: string) => history.live('Deployment').filter((one) => commandOf(one) === command).length;
  const shows = (type: string, part: object) => (tenant: LiveObject) =>
    Object.entries(part).every(([key, value]) => conditionOf(tenant, type)?.[key] === value);
  const isReady = shows('Ready', { status: 'True' });
  const areAllReady = () =>
    running(BAD) === 0 && history.live('Tenant').length === tenants && history.live('Tenant').every(isReady);
  const isHalted = () => history.live('Tenant').some(shows('RolloutPending', { reason: 'Halted' }));
  const forAWhile =
    (end = moves + MOVES_PER_SWEEP + 2) =>
    () =>
      moves >= end;
  const remove = () => loseState((live) => client.delete(live));

  await user.createAll();
  await stormUntil('all were ready', areAllReady, false);

  await release(BAD);
  await stormUntil('a bad release halted', isHalted);
  await stormUntil('the state was deleted in a halt', remove);
  await stormUntil('the halt had lasted', forAWhile());

  await release('old');
  await stormUntil('going back had mended all', areAllReady, false);

  await release('good');
  await stormUntil('a good release was half way', () => running('good') >= tenants / 2 - 1);

  await release('third');
  await stormUntil('a third release was under way', () => running('third') >= 2);
  const { data } = (await client.get(state)) ?? {};
  await stormUntil('the backup had aged', () => running('third') >= tenants / 2);
  const restore = async (live: LiveObject) => {
    await client.delete(live);
    // The function may have made a new one by now, and then that is overwritten.
    const metadata = { namespace: home, name: state.name };
    await client.apply({ ...CONFIG_MAP, metadata, data }, { manager: 'backup' });
  };
  await stormUntil('the state was restored', () => loseState(restore));
  await stormUntil('the rollout had gone on', () => running('third') >= tenants - 1);
}
