// Prometheus' rules for the functions of one release.
import type { JsonObject } from '../../kube/json.ts';

export interface AlertOptions {
  namespace: string;
  functionNames: readonly string[];
  /** How long each must have been so. */
  stalledFor: string;
  notReadyFor: string;
}

const FUNCTION = '{{ $labels.function }}';
/** Longer than a restart, an upgrade or the first sweep of a large fleet. */
const GRACE = '15m';

export function alertRules({ namespace, functionNames, stalledFor, notReadyFor }: AlertOptions): JsonObject[] {
  const ours = `namespace="${namespace}",function=~"${functionNames.join('|')}"`;
  // Every replica reports on all parents. No reason is kept, since a change of reason would start the wait again.
  const most = (series: string): string =>
    `max by (namespace, function) (sum without (status, reason) (${series})) > 0`;
  const rule = (name: string, expr: string, wait: string, summary: string, description: string): JsonObject => ({
    alert: `Stillpoint${name}`,
    expr,
    for: wait,
    labels: { severity: 'warning' },
    annotations: { summary, description },
  });
  const sinceSweep = `time() - stillpoint_last_successful_sweep_timestamp_seconds{${ours}}`;
  return [
    rule(
      'ParentsStalled',
      most(`stillpoint_parents{${ours},condition="Stalled",status="True"}`),
      stalledFor,
      'Parents need a person.',
      `${FUNCTION} has {{ $value }} stalled. Their condition Stalled says why.`,
    ),
    rule(
      'ParentsNotReady',
      // A parent of someone else's kind is counted only under Synced.
      most(`stillpoint_parents{${ours},condition=~"Ready|Synced",status!="True",reason!="Paused"}`),
      notReadyFor,
      'Parents are not ready.',
      `${FUNCTION} has {{ $value }} not ready. \`stillpoint status\` says why.`,
    ),
    rule(
      'RolloutHalted',
      most(`stillpoint_rollout_halted{${ours}}`),
      '1m',
      'A rollout has halted.',
      `A new release of ${FUNCTION} has failed on a parent. \`stillpoint rollout status\` names it.`,
    ),
    rule(
      'NoSuccessfulSweep',
      // For each replica, since one that sweeps well may not cover the parents of another.
      `${sinceSweep} > 2 * stillpoint_sweep_interval_seconds{${ours}}`,
      GRACE,
      'Sweeps do not succeed.',
      `${FUNCTION} at {{ $labels.instance }} has finished no sweep for two intervals. Its log says why.`,
    ),
    ...functionNames.map((name) =>
      rule(
        'FunctionAbsent',
        `absent(stillpoint_sweep_interval_seconds{namespace="${namespace}",function="${name}"})`,
        GRACE,
        'A function reports nothing.',
        `No pod of ${FUNCTION} runs, or Prometheus scrapes none. Its other alerts cannot fire.`,
      ),
    ),
  ];
}
