// From what was observed to a plan, for a reconcile, the sweep's check and `stillpoint plan`. Only planning is pure: rendering
// makes lookups, and in a reconcile `once` may write its Secret and staging may dry-run.
import type { Observed } from './observe/observe.ts';
import { lastSuccess } from './outside/effect-state.ts';
import { type Plan, plan } from './plan/plan.ts';
import { NOT_YET } from './render/desired.ts';
import type { HookOptions } from './render/lookups.ts';
import { type Rendered, render } from './render/render.ts';
import type { Stage } from './rollout/stage.ts';
import type { ParentCondition } from './status/conditions.ts';

/**
 * `reconcile` may count on what the effect returns, so it is not called until that has succeeded once.
 * @param effectCondition Once it has, this holds back only what follows from a spec that it has not seen through.
 */
export async function renderAfterEffect(
  observed: Observed,
  stage: Stage,
  options: Omit<HookOptions, 'wouldRestart'>,
  effectCondition: ParentCondition | undefined,
): Promise<Rendered | undefined> {
  const succeeded = effectCondition ? lastSuccess(observed) : observed.revision;
  if (succeeded === undefined) return undefined;
  const rendered = await render(observed, { ...options, wouldRestart: stage.wouldRestart });
  if (!rendered.desired) return rendered;
  const desired = { isRepairOnly: succeeded !== observed.revision, ...rendered.desired };
  return { ...rendered, desired: await stage.stage(rendered.observed, desired) };
}

export const planFor = ({ observed, desired = NOT_YET, lookups }: Rendered): Plan =>
  plan(observed, desired, lookups.options.now);
