// The steps that decide, which a reconcile, the sweep's check and `stillpoint plan` share.
import type { Observed } from './observe/observe.ts';
import { lastSuccess } from './outside/effect-state.ts';
import { type Plan, plan } from './plan/plan.ts';
import { NOT_YET } from './render/desired.ts';
import type { HookOptions } from './render/lookups.ts';
import { type Rendered, render } from './render/render.ts';
import type { ParentCondition } from './status/conditions.ts';

/**
 * `reconcile` may count on what the effect returns, so it is not called until that has succeeded once.
 * @param effectCondition Once it has, this holds back only what follows from a spec that it has not seen through.
 */
export async function renderAfterEffect(
  observed: Observed,
  options: HookOptions,
  effectCondition: ParentCondition | undefined,
): Promise<Rendered | undefined> {
  const succeeded = effectCondition ? lastSuccess(observed) : observed.revision;
  if (succeeded === undefined) return undefined;
  const rendered = await render(observed, options);
  return {
    ...rendered,
    desired: rendered.desired && { ...rendered.desired, isRepairOnly: succeeded !== observed.revision },
  };
}

export const planFor = ({ observed, desired = NOT_YET, lookups }: Rendered): Plan =>
  plan(observed, desired, lookups.options.now);
