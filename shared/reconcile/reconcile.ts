import { digest } from '../apply/digest.ts';
import { redact } from '../apply/secrets.ts';
import { isRejection } from '../apply/write.ts';
import { messageOf } from '../kube/errors.ts';
import { describe, type LiveObject, type ObjectRef } from '../kube/objects.ts';
import type { Controller } from './context/controller.ts';
import { isConflict, Unavailable, withDeadline } from './context/interruptions.ts';
import { pruneAbandoned } from './execute/abandoned.ts';
import { type Pass, passOver } from './flow.ts';
import { actionsOf, type Step } from './observe/change-set.ts';
import { ClusterReader } from './observe/reader.ts';
import { type ParentName, parentRef } from './parent/identity.ts';
import type { Action } from './parent/ledger.ts';
import { ledgerOf } from './parent/parent-kind.ts';
import { ParentWriter, type Wake } from './parent/writer.ts';
import { announce } from './status/announce.ts';
import { mainCondition, type ParentCondition } from './status/conditions.ts';
import { isRepeat, nextStatus } from './status/next-status.ts';
import type { Result } from './status/result.ts';

/** Asks for a reconcile. Nothing in it is trusted: it only says where to look, or what to spare. */
export interface Request extends ParentName {
  cause: string;
  /** Objects that may be children, though the inventory does not list them. */
  candidates?: readonly ObjectRef[];
  /** Look for such children by label. */
  thorough?: boolean;
  /** The parent was seen with the finalizer of a deletion that leaves its children. */
  isOrphaning?: boolean;
}

export interface Outcome {
  /** As it is now. Left out when it has gone, or is no longer one. */
  parent?: LiveObject;
  /** Why the parent is not ready. It is in the parent's status. */
  condition?: ParentCondition;
  /** The stack of what the function threw. */
  stack?: string;
  actions: readonly Action[];
  /** A due time that this reconcile set, and for which the host must arrange a timer. */
  wake?: Wake;
  /** Versions that it wrote, and whose events would tell the function nothing new. */
  echoes?: readonly LiveObject[];
  /** A transient error that is not in the parent's status. */
  interruption?: { error: unknown };
  /** Something that went wrong without harm to the result. */
  warning?: string;
}

/** What the passes so far have done. A conflict starts another, and loses none of it. */
interface Progress extends Pick<Pass, 'steps' | 'effectFailure'> {
  passes: number;
  wake?: Wake;
}

const MAX_PASSES = 8;

/** Makes the cluster match one parent. It never throws. */
export function reconcile(controller: Controller, request: Request): Promise<Outcome> {
  return withDeadline(controller.fn.settings.timeoutMs, async (signal) => {
    let progress: Progress = { passes: 0, steps: [] };
    for (;;) {
      const { outcome, error, ...next } = await attempt(controller, request, progress, signal);
      progress = next;
      const wake = progress.wake?.due === Infinity ? undefined : progress.wake;
      const actions = actionsOf(progress.steps);
      if (outcome) return { ...outcome, actions, wake: outcome.parent && wake };
      const mayGoOn = error === undefined || isConflict(error);
      if (mayGoOn && progress.passes < MAX_PASSES) continue;
      const busy = new Unavailable(`${describe(parentRef(controller.fn, request))} or its children keep changing.`);
      return { actions, wake, interruption: { error: mayGoOn ? busy : error } };
    }
  });
}

type Attempt = Progress & { outcome?: Omit<Outcome, 'actions'>; error?: unknown };

async function attempt(
  controller: Controller,
  request: Request,
  before: Progress,
  signal: AbortSignal,
): Promise<Attempt> {
  const { fn } = controller;
  const client = controller.client.within({ signal });
  const passes = before.passes + 1;
  let writer: ParentWriter | undefined;
  let pass: Pass = { steps: [], effectFailure: before.effectFailure };
  const progress = (): Progress => ({
    passes,
    steps: [...before.steps, ...pass.steps],
    effectFailure: pass.effectFailure,
    wake: writer?.wake ?? before.wake,
  });
  try {
    const reader = new ClusterReader(client);
    const parent = await client.get(parentRef(fn, request));
    if (!parent) {
      const mayHaveLeftSome = request.thorough || before.steps.length > 0 || fn.owns.some(({ anywhere }) => anywhere);
      const { steps, failure } = mayHaveLeftSome
        ? await pruneAbandoned(fn, client, request)
        : { steps: [], failure: undefined };
      pass = { steps };
      return { ...progress(), error: failure?.error, outcome: failure ? undefined : {} };
    }
    writer = new ParentWriter(controller, parent);
    reader.remember(parent);
    pass = await passOver(
      { client, reader, writer },
      {
        ...request,
        signal,
        // After a conflict, a parent without a ledger is no longer taken to be new.
        thorough: request.thorough || (passes > 1 && !ledgerOf(fn, parent)),
        entries: before.steps.flatMap(({ entry, child }) => (entry && child ? entry : [])),
        effectFailure: before.effectFailure,
        isLast: passes === MAX_PASSES,
      },
    );
    if (pass.again || (!pass.result && pass.error !== undefined)) return { ...progress(), error: pass.error };
    const { result, warning } = pass;
    const outcome = result ? await conclude(writer, pass, result, request.cause, progress().steps) : { warning };
    return { ...progress(), outcome };
  } catch (error) {
    return { ...progress(), error };
  }
}

/** Writes the result to the parent, if it says anything new. */
async function conclude(
  writer: ParentWriter,
  pass: Pass,
  given: Result,
  cause: string,
  steps: readonly Step[],
): Promise<Omit<Outcome, 'actions'>> {
  const { now, hasExactTimers } = writer.controller;
  const actions = actionsOf(steps);
  const occasion = { now: now(), isExact: hasExactTimers, chance: Math.random(), cause, actions };
  const save = async (result: Result): Promise<[Result, boolean]> => [
    result,
    await writer.save((parent) => nextStatus(parent, result, occasion)),
  ];
  const [result, wasWritten] = await save(given).catch((error: unknown) => {
    if (!isRejection(error) || !(given.fields || given.conditions)) throw error;
    return save(withStatusRefused(given, error));
  });
  // Had the spec changed meanwhile, a write of the status would have shown it.
  if (!wasWritten && actions.length > 0) await writer.confirm();
  await pass.afterwards?.();

  const parent = writer.latest;
  const condition = mainCondition(result);
  // A failure that repeats has its timer. Running again for the write of that would double the attempts.
  const isInert = pass.isStatusInert || (condition?.kind === 'retrying' && isRepeat(result));
  const echoes = [...(pass.echoes ?? []), ...(wasWritten && isInert ? [parent] : [])];
  const outcome = {
    parent,
    condition,
    echoes,
    stack: condition?.reason === 'FunctionError' ? framesOf(pass.error) : undefined,
  };
  const isNewFailure = (condition?.kind === 'stalled' || condition?.kind === 'retrying') && !isRepeat(result);
  // That a new parent gets its children is no news, and its status lists them.
  const isNews = actions.some(({ action }) => action !== 'created' || !result.observed.isNew);
  if (!isNews && !isNewFailure) return outcome;
  return announce(writer.controller, parent, actions, isNewFailure ? condition : undefined).then(
    () => outcome,
    (error: unknown) => ({ ...outcome, warning: messageOf(error) }),
  );
}

function withStatusRefused({ observed, record, fields, conditions, shown }: Result, error: Error): Result {
  const words = redact(error.message, shown ?? []);
  const message = `${words}. Correct the status that the function returns, or update the CRD.`;
  const unsynced = { kind: 'stalled', reason: 'InvalidStatus', message } as const;
  return { observed, unsynced, record: { ...record, refused: digest([fields, conditions]) } };
}

/** Without the message, which may hold a Secret's value, and is logged once that is taken out. */
export const framesOf = (error: unknown): string | undefined =>
  error instanceof Error
    ? error.stack
        ?.split('\n')
        .filter((line) => /^\s+at /.test(line))
        .join('\n')
    : undefined;
