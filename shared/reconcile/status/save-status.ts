// Writes a report to its parent, if it says anything new, and makes an Event of what is news.
import { digest } from '../../apply/digest.ts';
import { redact } from '../../apply/secrets.ts';
import { isRejection } from '../../apply/write.ts';
import { framesOf, messageOf } from '../../kube/errors.ts';
import type { LiveObject } from '../../kube/objects.ts';
import type { ParentWriter } from '../writer/parent-writer.ts';
import { announce } from './announce.ts';
import { mainCondition, type ParentCondition } from './conditions.ts';
import type { Echo } from './inert-writes.ts';
import { isRepeat, nextStatus, type StatusOptions } from './next-status.ts';
import type { Report } from './report.ts';
import type { NextStatus } from './status-brake.ts';

export async function saveStatus(
  parentWriter: ParentWriter,
  given: Report,
  request: Required<Pick<StatusOptions, 'cause' | 'beganAt' | 'actions'>>,
): Promise<{
  parent: LiveObject;
  condition?: ParentCondition;
  stack?: string;
  echoes: Echo[];
  warning?: string;
}> {
  const { controller } = parentWriter;
  const { actions } = request;
  const options = { now: controller.now(), isExact: controller.hasExactTimers, chance: Math.random(), ...request };
  const { report, next, wasWritten } = await save(parentWriter, given, options).catch((error: unknown) => {
    if (!isRejection(error) || !(given.fields || given.conditions)) throw error;
    return save(parentWriter, withStatusRefused(given, error), options);
  });
  const { revision, isNew } = report.observed;
  if (wasWritten || actions.length > 0)
    controller.brakes?.keep(parentWriter.parentUid, { revision, brake: next.ledger.rewrites ?? {} });
  // Had the spec changed meanwhile, a write of the status would have shown it.
  if (!wasWritten && actions.length > 0) await parentWriter.confirm();

  const parent = parentWriter.latest;
  const condition = mainCondition(report);
  // A failure that repeats has its timer. Running again for the write of that would double the attempts.
  const echo = condition?.kind === 'retrying' && isRepeat(report) ? {} : report.inert?.status;
  const outcome = {
    parent,
    condition,
    echoes: [...(report.inert?.children ?? []), ...(wasWritten && echo ? [{ written: parent, ...echo }] : [])],
    warning: parentWriter.warning,
    stack: condition?.reason === 'FunctionError' ? framesOf(report.error) : undefined,
  };
  const isFailure = condition?.kind === 'stalled' || condition?.kind === 'retrying';
  const failure = next.newLoop ?? (isFailure && wasWritten && !isRepeat(report) ? condition : undefined);
  // That a new parent gets its children is no news, and its status lists them.
  if (!failure && actions.every(({ action }) => action === 'created' && isNew)) return outcome;
  return announce(controller, parent, actions, failure).then(
    () => outcome,
    (error: unknown) => ({ ...outcome, warning: messageOf(error) }),
  );
}

async function save(
  parentWriter: ParentWriter,
  report: Report,
  options: StatusOptions,
): Promise<{ report: Report; next: NextStatus; wasWritten: boolean }> {
  const first = parentWriter.latest;
  const next = nextStatus(first, report, options);
  // Others may write to the status meanwhile.
  const wasWritten = await parentWriter.save((parent) =>
    parent === first ? next : nextStatus(parent, report, options),
  );
  return { report, next, wasWritten };
}

function withStatusRefused({ observed, record, fields, conditions, shown }: Report, error: Error): Report {
  const words = redact(error.message, shown ?? []);
  const message = `${words}. Correct the status that the function returns, or update the CRD.`;
  const unsynced = { kind: 'stalled', reason: 'InvalidStatus', message } as const;
  return { observed, unsynced, record: { ...record, refused: digest([fields, conditions]) } };
}
