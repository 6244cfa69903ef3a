// How `deploy` and `undeploy` are steered, and what they print.
import { type Command, InvalidArgumentError } from 'commander';
import { toMilliseconds } from '../definition/duration.ts';
import type { StepOptions } from '../deploy/install/carry-out.ts';
import type { InstallStep } from '../deploy/install/steps.ts';
import { messageOf } from '../kube/errors.ts';
import { formatPath } from '../kube/json.ts';
import { describe, refOf } from '../kube/objects.ts';
import { warn } from './install-options.ts';
import { type ClusterChoice, withClusterOptions } from './options.ts';

export interface StepFlags extends ClusterChoice {
  dryRun?: boolean;
  timeout?: number;
}

const DEFAULT_TIMEOUT_MS = 300_000;
const LONGEST_VALUE = 200;

function duration(value: string): number {
  try {
    return toMilliseconds(value, 'It');
  } catch (error) {
    throw new InvalidArgumentError(messageOf(error));
  }
}

export const withStepOptions = (command: Command): Command =>
  withClusterOptions(command)
    .option('--dry-run', 'show the plan, and change nothing')
    .option('--timeout <duration>', 'how long to wait for readiness (default: 5m)', duration);

/** @param taken Is given each step that is taken. */
export const stepOptionsOf = (
  { dryRun, timeout = DEFAULT_TIMEOUT_MS }: StepFlags,
  taken: InstallStep[] = [],
): StepOptions => ({
  dryRun,
  timeoutMs: timeout,
  onStep(step) {
    if (!dryRun) taken.push(step);
    console.log(describeStep(step, dryRun));
  },
  onProgress: console.log,
  onWarning: warn,
});

export function summary(changes: number, { dryRun }: StepFlags): string {
  if (changes === 0) return 'Nothing to change.';
  const count = `${changes} ${changes === 1 ? 'change' : 'changes'}`;
  return dryRun ? `${count} planned, none made.` : `Done: ${count}.`;
}

function describeStep(step: InstallStep, dryRun = false): string {
  const object = describe(refOf(step.action === 'delete' ? step.live : step.desired));
  if (!dryRun) return `${step.action}d ${object}`;
  const fields = 'differences' in step ? step.differences : [];
  const lines = fields.map(({ path, before, after }) => {
    const [from, to] = [before, after].map((value) => show(value, path.includes('env')));
    return `    ${formatPath(path)}: ${from} -> ${to}`;
  });
  return [`would ${step.action} ${object}`, ...lines].join('\n');
}

/** A plan ends up in the logs of CI, and a variable of the pod may hold a secret. */
function show(value: unknown, isInEnv: boolean): string {
  const masked = (key: string, inner: unknown): unknown =>
    typeof inner === 'string' && (key === 'value' || (key === '' && isInEnv)) ? '***' : inner;
  const text = JSON.stringify(value, masked) ?? '(unset)';
  return text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}...` : text;
}
