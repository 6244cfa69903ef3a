// Races that a storm meets only now and then, staged one by one once all has settled. The verdict judges their writes.
import { until } from '../support/until.ts';
import type { World } from './world.ts';

interface Stage extends World {
  /** Resolves when all is as the tenants want it, and nothing more happens. */
  settled(): Promise<unknown>;
}

/** It creates and prunes nothing, since either has the parent read again, which would mend what is staged here. */
async function edit({ user, history }: Stage, name: string) {
  const { release } = (await user.editRelease(name)).spec;
  await until(() => history.live('Tenant').some(({ spec }) => spec.release === release), 'the edit');
}

/** The write for one edit arrives after those for the next. */
export async function overtakeWrite(stage: Stage, name: string) {
  const [letPass] = await Promise.all([stage.holdWrite(`/deployments/${name}`), edit(stage, name)]);
  await edit(stage, name);
  await stage.settled();
  letPass();
  await stage.settled();
}

/** One replica sees the children change and go, and hears nothing of the edit or the deletion that caused it. */
export async function outrunWatch(stage: Stage, name: string) {
  const { user, history, lag, settled } = stage;
  const isGone = () => !history.live('Tenant').some(({ metadata }) => metadata.name === name);
  const letPass = lag.hold('tenants');
  await edit(stage, name);
  await settled();
  // In the foreground the children would change before they went, and a write of status would meet the deletion.
  await user.delete(name, 'Background');
  await until(isGone, 'the deletion');
  await settled();
  letPass();
  await settled();
}
