// What the Secret of a `once` should hold. A stored value is never replaced.
import type { OnceOptions } from '../../definition/definition.ts';
import { PermanentError } from '../../definition/permanent-error.ts';
import { isRecord, type JsonObject } from '../../kube/json.ts';
import { describe, type LiveObject, type ObjectRef, objectKey } from '../../kube/objects.ts';
import { marksOf } from '../observe/child.ts';
import type { Observed } from '../observe/observe.ts';
import { refusalToTake } from '../observe/ownership.ts';
import { toDesiredChild } from './children.ts';
import type { DesiredChild } from './desired.ts';
import { invalidResult } from './kinds.ts';

export interface OnceCall {
  ref: ObjectRef;
  generate(): unknown;
  options: OnceOptions;
  /**
   * Digests of all that the generator's keys can depend on. Whether that includes the parent's status is `made`
   * plain only by running it.
   */
  ids: { known: string[]; made(): string };
  live: LiveObject | undefined;
  /** How many calls for this Secret came before it in the same hook, and what they made of it. */
  ordinal: number;
  earlier: DesiredChild | undefined;
}

export interface OnceResult {
  secret: DesiredChild;
  hasNewValues: boolean;
  /** Some of them stand in for values that were lost. */
  isRegenerated: boolean;
}

// Beyond those of this hook: for the other hook, and for another build during a rollout, which would else take turns.
const OLDER_CALLS = 4;

export async function resolveOnce(observed: Observed, call: OnceCall): Promise<OnceResult> {
  const { ref, ids, live, earlier } = call;
  const { type, labels, retain, ifLost = 'regenerate' } = call.options;
  if (ifLost !== 'regenerate' && ifLost !== 'stall') throw invalidResult("`ifLost` must be 'regenerate' or 'stall'.");
  const refusal = live && refusalToTake(observed, marksOf(live));
  if (refusal) throw refusal;

  const entry = observed.inventory.get(objectKey(ref));
  const record = earlier?.generated ?? entry?.generated;
  const stored = ((earlier?.object ?? live)?.data ?? {}) as JsonObject;
  const isMissing = (key: string): boolean => !Object.hasOwn(stored, key);
  const knownId = record?.calls.find((id) => ids.known.includes(id));
  // A generator may be slow, as for a key pair, so it runs only when it might have a key to add.
  const fresh = knownId && !record?.keys.some(isMissing) ? {} : await call.generate();
  if (!isRecord(fresh)) throw invalidResult(`The generator of Secret ${ref.name} must return an object of strings.`);
  const added = Object.entries(fresh).filter(([key]) => isMissing(key));

  const isRegenerated = added.some(([key]) => (entry?.generated ? entry.generated.keys.includes(key) : entry && !live));
  // A Secret that someone has put in its place is their consent.
  if (isRegenerated && ifLost === 'stall' && (!live || marksOf(live).functionName)) {
    throw new PermanentError(
      `${describe(ref)} has lost its generated values. Restore it, or, to have new ones made, create an empty Secret ` +
        'of that name in its place.',
      { reason: 'SecretLost' },
    );
  }
  const keys = [...new Set([...(record?.keys.filter((key) => !isMissing(key)) ?? []), ...Object.keys(fresh)])].sort();
  // Once a key has gone, the other calls can no longer count on theirs.
  const others = (record?.keys.every((key) => keys.includes(key)) && record.calls) || [];
  const id = knownId ?? ids.made();
  const calls = others.includes(id) ? others : [id, ...others.slice(0, call.ordinal + OLDER_CALLS)];
  const metadata = { name: ref.name, namespace: ref.namespace, labels };
  const source = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata,
    type,
    data: stored,
    stringData: Object.fromEntries(added),
  };
  const secret = await toDesiredChild(observed, { ...source, stillpoint: { retain } }, { generated: { keys, calls } });
  return { secret, hasNewValues: added.length > 0, isRegenerated };
}
