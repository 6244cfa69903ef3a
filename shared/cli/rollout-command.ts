// The `stillpoint rollout` command that another's output offers for pasting, and the note with which `deploy` ends.
import type { OperatorDefinition } from '../definition/operator.ts';
import type { InstallStep } from '../deploy/install/steps.ts';
import { shellWord } from '../kube/kubectl.ts';
import type { ClusterChoice } from './options.ts';

export interface RolloutPlace extends ClusterChoice {
  namespace?: string;
}

export function rolloutCommand(verb: string, file: string, { namespace, kubeconfig, context }: RolloutPlace): string {
  const flags = Object.entries({ namespace, kubeconfig, context }).flatMap(([flag, value]) =>
    value ? [`--${flag}`, value] : [],
  );
  return ['stillpoint', 'rollout', verb, file, ...flags].map(shellWord).join(' ');
}

/**
 * Nothing for a first installation, nor for a deploy that leaves the operator's workload as it was.
 * @param taken The steps of the deploy.
 */
export function rolloutNote(
  { name, functions }: OperatorDefinition,
  file: string,
  taken: readonly InstallStep[],
  place: RolloutPlace,
): string[] {
  const written = taken.flatMap((step) =>
    step.action !== 'delete' && step.desired.metadata.name === name ? step : [],
  );
  const isFirst = written.some(({ action, desired }) => action === 'create' && desired.kind === 'ServiceAccount');
  const isNewRelease = written.some(({ desired }) => ['Deployment', 'Service'].includes(desired.kind));
  const staged = functions.flatMap(({ settings }) => settings.rollout || []);
  if (isFirst || !isNewRelease || staged.length === 0) return [];
  return [
    `A rollout of ${name} has begun: the pods that this release changes, if any, restart in waves.`,
    ...(staged.some(({ paused }) => paused) ? [`It is paused until: ${rolloutCommand('resume', file, place)}`] : []),
    `Follow it with: ${rolloutCommand('status', file, place)}`,
  ];
}
