// Counts a function's parents by their conditions, for the gauge `stillpoint_parents`.
import { conditionsIn } from '../apply/merge-status.ts';
import type { FunctionDefinition } from '../definition/definition.ts';
import { type Condition, type LiveObject, qualifiedName } from '../kube/objects.ts';
import type { ParentName } from '../reconcile/parent/identity.ts';
import { SYNCED } from '../reconcile/parent/ledger.ts';
import { ledgerOf, parentKindOf } from '../reconcile/parent/parent-kind.ts';
import { printable } from '../telemetry/log.ts';
import type { Metrics } from '../telemetry/metrics.ts';

/** The parents that have the same conditions. There are few such groups, however many parents there are. */
interface Group {
  key: string;
  series: Record<'condition' | 'status' | 'reason', string>[];
  size: number;
}

const UNSEEN: Condition[] = [SYNCED, 'Ready'].map((type) => ({ type, status: 'Unknown', reason: 'NotReconciled' }));

export class Census {
  readonly #fn: FunctionDefinition;
  readonly #groups = new Map<string, Group>();
  /** By qualified name. */
  readonly #parents = new Map<string, Group>();

  constructor(fn: FunctionDefinition) {
    this.#fn = fn;
  }

  set(parent: LiveObject): void {
    this.delete(parent.metadata);
    const series = conditionsOf(this.#fn, parent).map(({ type, status, reason = '' }) => ({
      condition: printable(String(type)),
      status: printable(String(status)),
      reason: printable(String(reason)),
    }));
    if (series.length === 0) return;
    const key = JSON.stringify(series);
    const group = this.#groups.get(key) ?? { key, series, size: 0 };
    group.size++;
    this.#groups.set(key, group);
    this.#parents.set(qualifiedName(parent.metadata), group);
  }

  delete(parent: ParentName): void {
    this.#forget(qualifiedName(parent));
  }

  /** Forgets the parents in one namespace, or in all. */
  clear(namespace?: string): void {
    for (const name of this.#parents.keys()) if (!namespace || name.startsWith(`${namespace}/`)) this.#forget(name);
  }

  /** The gauge shows this census from now on, as it is at each scrape. */
  publish(metrics: Metrics): void {
    const groups = this.#groups;
    metrics.setGauge('stillpoint_parents', {
      *[Symbol.iterator]() {
        for (const { series, size } of groups.values()) for (const labels of series) yield [labels, size];
      },
    });
  }

  #forget(name: string): void {
    const group = this.#parents.get(name);
    this.#parents.delete(name);
    if (group && --group.size === 0) this.#groups.delete(group.key);
  }
}

/** None for an object that is no parent. Someone else's kind has no conditions of ours, only an outcome. */
function conditionsOf(fn: FunctionDefinition, parent: LiveObject): Condition[] {
  const ledger = ledgerOf(fn, parent);
  if (fn.resource.own) return ledger ? conditionsIn(parent.status) : UNSEEN;
  if (!ledger && !isSelected(fn, parent)) return [];
  const reason = ledger?.outcome ?? SYNCED;
  return [{ type: SYNCED, status: reason === SYNCED ? 'True' : 'False', reason }];
}

function isSelected(fn: FunctionDefinition, parent: LiveObject): boolean {
  try {
    return parentKindOf(fn).isSelected(parent);
  } catch {
    // The reconcile reports a `when` that throws.
    return false;
  }
}
