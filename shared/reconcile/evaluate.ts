// The steps that write nothing, which a reconcile, the sweep and `stillpoint plan` share.
import type { Observed } from './observe/observe.ts';
import { lastSuccess } from './outside/effect.ts';
import { type Plan, plan } from './plan/plan.ts';
import { NOT_YET } from './render/desired.ts';
import type { Surroundings } from './render/lookups.ts';
import { type Rendered, render } from './render/render.ts';
import type { ParentCondition } from './status/conditions.ts';

export interface Evaluation {
  rendered: Rendered;
  plan: Plan;
}

/**
 * Undefined while the effect has never succeeded, since `reconcile` may count on what it returns.
 * @param effectFailure Once it has, a failure holds back only what follows from a spec that it has not seen through.
 */
export async function evaluate(
  observed: Observed,
  surroundings: Surroundings,
  effectFailure: ParentCondition | undefined,
): Promise<Evaluation | undefined> {
  const succeeded = effectFailure ? lastSuccess(observed) : observed.revision;
  if (succeeded === undefined) return undefined;
  const rendered = await render(observed, surroundings);
  const desired = { ...(rendered.desired ?? NOT_YET), isRepairOnly: succeeded !== observed.revision };
  return { rendered, plan: plan(rendered.observed, desired, surroundings.now) };
}
