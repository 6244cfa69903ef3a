// Whose pods a function's file would restart as a new release, and in which waves.
import type { FunctionDefinition } from '../../definition/definition.ts';
import { conditionOf, type KubeObject } from '../../kube/objects.ts';
import { ledgerOf } from '../../reconcile/parent/parent-kind.ts';
import { type Forecast, forecast } from '../../reconcile/rollout/forecast.ts';
import type { ParentPlan } from './plan-report.ts';
import { few, indented, oneLine, paint } from './terminal.ts';

export interface RolloutPlan extends Forecast {
  function: string;
  /** False under `rollout: false`. */
  isStaged: boolean;
  beginsPaused: boolean;
}

/** Undefined if it restarts nothing. */
export function planWaves(
  fn: FunctionDefinition,
  planned: readonly { parent: KubeObject; plan: ParentPlan }[],
  now: number,
): RolloutPlan | undefined {
  const restarting = planned
    .filter(({ plan }) => plan.children.some(({ needsRestart }) => needsRestart))
    .map(({ parent }) => ({
      parent,
      record: ledgerOf(fn, parent)?.rollout,
      // Someone else's kind keeps no readiness of ours.
      isReady: !fn.resource.own || conditionOf(parent, 'Ready')?.status === 'True',
    }));
  if (restarting.length === 0) return undefined;
  const { rollout } = fn.settings;
  return {
    function: fn.name,
    isStaged: !!rollout,
    beginsPaused: !!rollout && rollout.paused,
    ...forecast(restarting, planned.length, rollout, now),
  };
}

const MOST_LINES = 12;

export function waveLines({ isStaged, beginsPaused, atOnce, waves, held, ...rollout }: RolloutPlan): string[] {
  const count = atOnce.length + waves.flat().length + held.length;
  const how = !isStaged ? ', with no waves, since settings.rollout is false' : beginsPaused ? ', once resumed' : '';
  const first = (lines: string[], what: string): string[] => [
    ...lines.slice(0, MOST_LINES),
    ...(lines.length > MOST_LINES ? [`and ${lines.length - MOST_LINES} more ${what}`] : []),
  ];
  const lines = [
    ...(atOnce.length > 0 ? [`at once: ${few(atOnce)}`] : []),
    ...first(
      waves.map((names, index) => `wave ${index + 1}: ${few(names)}`),
      'waves',
    ),
    ...first(
      held.map(({ parent, message }) => `held: ${parent}. ${message}`),
      'held',
    ),
  ];
  const heading = `As a new release, ${rollout.function} would restart ${count} ${count === 1 ? 'parent' : 'parents'}${how}:`;
  return [paint('bold', heading), ...indented(lines.map(oneLine)), ''];
}
