// Whether the outcome of a reconcile is a right answer.
import type { FunctionDefinition } from '../../../definition/definition.ts';
import { messageOf } from '../../../kube/errors.ts';
import { describe, refOf } from '../../../kube/objects.ts';
import { verdictOn } from '../../../local/verdict.ts';
import { describeLoop, LOOPING } from '../../../reconcile/brake/brake.ts';
import { STATUS } from '../../../reconcile/parent/ledger.ts';
import { ledgerOf } from '../../../reconcile/parent/parent-kind.ts';
import type { Outcome } from '../../../reconcile/reconcile.ts';
import type { Standing } from './story.ts';

/** An author may give a `PermanentError` the reason `Invalid` too. */
const BY_THE_SERVER = /Correct what the function returns|(^|: )Could not /;
/** The claim names a StorageClass that was not given, or that does not expand. */
const NO_EXPANSION = /only dynamically provisioned pvc can be resized/;

export function standingOf(fn: FunctionDefinition, { parent, condition, interruption, stack }: Outcome): Standing {
  if (interruption) return { state: 'unknown', message: messageOf(interruption.error) };
  const { kind, reason, message = '', hasTimer } = condition ?? {};
  if (reason === LOOPING) return { state: 'looping', message };
  // A status that loops is braked as it is written, after the outcome is known.
  const brake = parent && ledgerOf(fn, parent)?.rewrites;
  if (parent && brake?.[STATUS]?.until)
    return { state: 'looping', message: describeLoop(brake, STATUS, describe(refOf(parent))) };
  if (kind === 'stalled') {
    const isInvalid =
      reason === 'InvalidResult' || reason === 'InvalidStatus' || (reason === 'Invalid' && BY_THE_SERVER.test(message));
    return { state: isInvalid ? 'invalid' : 'refused', message };
  }
  if (kind === 'retrying' && !hasTimer) {
    if (reason === 'FunctionError' || reason === 'Timeout') return { state: 'threw', message, stack };
    if (NO_EXPANSION.test(message))
      return { state: 'unknown', message: 'A claim could not grow. Give its StorageClass in `objects`.' };
    const isOurs = reason === 'MissingKind' || reason === 'Conflict';
    return { state: isOurs ? 'unknown' : 'invalid', message };
  }
  if (!parent) return { state: 'synced', message };
  const isHolding = condition && ledgerOf(fn, parent)?.children?.some(({ held }) => held);
  return { state: verdictOn(fn, parent).isSynced && !isHolding ? 'synced' : 'waiting', message };
}

const WORST_FIRST: Standing['state'][] = ['unknown', 'threw', 'invalid', 'looping', 'refused', 'waiting', 'synced'];

export const worstOf = (standings: Standing[]): Standing | undefined =>
  standings.toSorted((a, b) => WORST_FIRST.indexOf(a.state) - WORST_FIRST.indexOf(b.state))[0];

export const isError = ({ state }: Standing): boolean => ['threw', 'invalid', 'looping'].includes(state);
