// What the cluster says of one parent.
import { type Readiness, readinessOf } from '../../apply/readiness.ts';
import type { KubeClient } from '../../kube/client.ts';
import { hasCode, unlessKindIsMissing } from '../../kube/errors.ts';
import { recordsAt, valueAt } from '../../kube/json.ts';
import { type Condition, type LiveObject, type ObjectRef, refOf, type TypeRef } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { type ChangeRecord, type ChildEntry, dueOf, type Read, toStoredTime } from '../../reconcile/parent/ledger.ts';
import { ledgerInStatus } from '../../reconcile/parent/own-kind.ts';
import { type Trace, tracesOf } from './traces.ts';

/** `status -o json` prints this shape. */
export interface StatusReport extends ObjectRef {
  /** The latest spec has not been reconciled. */
  stale: boolean;
  deleting: boolean;
  conditions: Condition[];
  /** None before the first reconcile. Someone else's kind may have several. */
  functions: FunctionReport[];
}

export interface FunctionReport {
  /** Known only for someone else's kind. */
  name?: string;
  outcome?: string;
  children: ChildReport[];
  reads: Read[];
  due?: string;
  attempts?: number;
  changes: ChangeRecord[];
  /** They stand in for conditions and changes on someone else's kind. */
  events: Trace['events'];
}

export interface ChildReport extends ObjectRef {
  state: Readiness['state'] | 'missing' | 'unknown';
  message?: string;
  patched: boolean;
}

export async function reportOn(client: KubeClient, parent: LiveObject, served: TypeRef[]): Promise<StatusReport> {
  const own = ledgerInStatus(parent);
  const isOwn = !!own;
  const records: Trace[] = own ? [{ ledger: own, events: [] }] : await tracesOf(client, parent, served);
  const functions = await inParallel(records, async ({ name, ledger, events }): Promise<FunctionReport> => {
    const due = dueOf(ledger);
    return {
      name,
      outcome: ledger.outcome,
      children: await inParallel(ledger.children ?? [], (entry) => childReport(client, entry)),
      reads: ledger.reads ?? [],
      due: due < Infinity ? toStoredTime(due) : undefined,
      attempts: ledger.attempts,
      changes: ledger.changes ?? [],
      events,
    };
  });
  return {
    ...refOf(parent),
    stale: isOwn && valueAt(parent, ['status', 'observedGeneration']) !== parent.metadata.generation,
    deleting: !!parent.metadata.deletionTimestamp,
    conditions: isOwn ? (recordsAt(parent, ['status', 'conditions']) as unknown as Condition[]) : [],
    functions,
  };
}

async function childReport(client: KubeClient, entry: ChildEntry): Promise<ChildReport> {
  const { apiVersion, kind, namespace, name, patch, finished, readyWhen, tested } = entry;
  const child = { apiVersion, kind, namespace, name, patched: !!patch };
  if (finished) return { ...child, state: 'ready', message: 'has run' };
  try {
    const live = await client.get(child).catch(unlessKindIsMissing);
    if (live && tested) return { ...child, state: 'unknown', message: 'is judged by the function' };
    return { ...child, ...(live ? readinessOf(live, readyWhen) : { state: 'missing', message: 'does not exist' }) };
  } catch (error) {
    // Many who may see a resource may not see its Secrets.
    if (!hasCode(error, 403)) throw error;
    return { ...child, state: 'unknown', message: 'may not be read with your rights' };
  }
}
