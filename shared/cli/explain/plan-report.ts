// A preview as it is shown: Secrets masked, and restarts marked. `plan -o json` prints these shapes.
import type { Difference } from '../../apply/diff.ts';
import { podTemplatePath, runningPodsPath } from '../../apply/pod-template.ts';
import { isSecret } from '../../apply/secrets.ts';
import { formatPath, type JsonPath, valueAt } from '../../kube/json.ts';
import { type KubeObject, type ObjectRef, refOf } from '../../kube/objects.ts';
import type { Preview, PreviewStep } from '../../reconcile/preview.ts';
import { MASK, masked, maskedMessage, maskedPath, type Secrecy, shown } from './mask.ts';

export interface FieldChange {
  field: string;
  before?: unknown;
  after?: unknown;
  restartsPods: boolean;
}

export interface ChildPlan extends ObjectRef {
  action: PreviewStep['action'];
  restartsPods: boolean;
  /** It is recreated, or its running pods become outdated, even under `OnDelete`. A new release does that in waves. */
  needsRestart?: true;
  message?: string;
  changes: FieldChange[];
  /** What is not written, because of `hold` or an effect that fails. */
  held?: FieldChange[];
  /** What would be created. */
  object?: KubeObject;
}

export interface ParentPlan extends ObjectRef {
  children: ChildPlan[];
  /** Why the children are not planned, or not all. */
  hindrance?: { reason: string; message: string; failed: boolean };
  effectWouldRun: boolean;
}

export type PlanResult = 'still' | 'changes' | 'refused';

/** What a plan may show of the values that it would write, and of those that they replace. */
export interface PlanSecrecy {
  after: Omit<Secrecy, 'secrets'>;
  before: Omit<Secrecy, 'secrets'>;
}

export function reportOf(
  parent: KubeObject,
  { steps, condition, effectWouldRun, secrets: read = [] }: Preview,
  secrecy: PlanSecrecy,
): ParentPlan {
  const secrets = [...read, ...steps.flatMap(({ desired }) => desired ?? [])].filter(isSecret);
  const [ofOld, ofNew] = [
    { ...secrecy.before, secrets },
    { ...secrecy.after, secrets },
  ];
  const failed = condition?.kind === 'stalled' || condition?.kind === 'retrying';
  return {
    ...refOf(parent),
    children: steps.map((step) => childPlan(step, ofOld, ofNew)),
    hindrance: condition && { reason: condition.reason, message: maskedMessage(condition.message, ofNew), failed },
    effectWouldRun,
  };
}

function childPlan(step: PreviewStep, ofOld: Secrecy, ofNew: Secrecy): ChildPlan {
  const { ref, action, desired, differences = [] } = step;
  const message = step.message && maskedMessage(step.message, ofNew);
  const fieldChange = ({ path, ...values }: Difference): FieldChange => {
    const [before, after] = [masked(values.before, path, ref, ofOld), masked(values.after, path, ref, ofNew)];
    // Both may have been masked to the same text.
    const isHidden = typeof before === 'string' && before === after && before.includes(MASK);
    return {
      field: formatPath(maskedPath(maskedPath(path, ofOld), ofNew)),
      before: isHidden ? `${before} (before)` : before,
      after: isHidden ? `${after} (after)` : after,
      restartsPods: rollsPods(step, path),
    };
  };
  const changes = differences.map(fieldChange);
  const pods = desired && runningPodsPath(desired);
  const outdatesPods = !!pods && differences.some(({ path }) => pods.every((name, index) => path[index] === name));
  const endsPods =
    !!podTemplatePath(ref) &&
    ref.kind !== 'PodTemplate' &&
    (action === 'recreate' || (action === 'delete' && ref.kind === 'Pod'));
  const object = action === 'create' && desired ? shown(desired, ofNew) : undefined;
  return {
    ...ref,
    action,
    restartsPods: endsPods || changes.some(({ restartsPods }) => restartsPods),
    needsRestart: action === 'recreate' || (action === 'update' && outdatesPods) || undefined,
    message,
    changes,
    held: step.held?.length ? step.held.map(fieldChange) : undefined,
    object,
  };
}

/** A CronJob's template reaches only later pods, as does that of a paused Deployment or an OnDelete workload. */
function rollsPods({ ref, live, desired }: PreviewStep, path: JsonPath): boolean {
  if (ref.kind === 'Pod') return path[0] === 'spec' && path.at(-1) === 'image';
  const setting = (...at: string[]): unknown => valueAt(desired, ['spec', ...at]) ?? valueAt(live, ['spec', ...at]);
  const rolls =
    ['Deployment', 'StatefulSet', 'DaemonSet'].includes(ref.kind) &&
    setting('updateStrategy', 'type') !== 'OnDelete' &&
    !setting('paused');
  return rolls && !!podTemplatePath(ref)?.every((step, index) => path[index] === step);
}

/** An effect that is due does not count: a function that polls nearly always has one. */
export function verdictOn(parents: ParentPlan[]): PlanResult {
  const actions = new Set(parents.flatMap(({ children }) => children.map(({ action }) => action)));
  if (actions.has('refuse') || parents.some(({ hindrance }) => hindrance?.failed)) return 'refused';
  actions.delete('none');
  return actions.size > 0 ? 'changes' : 'still';
}
