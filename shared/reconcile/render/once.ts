// What the Secret of a `once` should hold. A stored value is never replaced.
import type { OnceOptions } from '../../definition/definition.ts';
import { invalidResult, PermanentError } from '../../definition/permanent-error.ts';
import { isRecord, type JsonObject } from '../../kube/json.ts';
import { describe, type LiveObject, type ObjectRef, objectKey } from '../../kube/objects.ts';
import { marksOf, observeChild, RETAINED } from '../observe/child.ts';
import { labelledChildren, type Observed } from '../observe/observe.ts';
import { refusalToTake } from '../observe/ownership.ts';
import { missingConsent } from '../parent/consent.ts';
import { nameOf } from '../parent/identity.ts';
import type { DesiredChild } from './desired.ts';
import { toDesiredChild } from './desired-child.ts';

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
  const { type, labels, retain = true, ifLost = 'stall' } = call.options;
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

  const isRegenerated = entry
    ? added.some(([key]) => entry.generated?.keys.includes(key) ?? !live)
    : !live && !earlier && ifLost === 'stall' && (await hasLivedBefore(observed, retain));
  const losses = Math.max((entry?.generated?.losses ?? 0) + Number(isRegenerated), record?.losses ?? 0);
  if (isRegenerated && ifLost === 'stall') assertConsent(observed, ref, losses);
  // A key that has gone stays on record, since another call may yet miss it.
  const keys = [...new Set([...(record?.keys ?? []), ...Object.keys(fresh)])].sort();
  const others = record?.calls ?? [];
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
  const generated = { keys, calls, retain: !!retain, losses: losses || undefined };
  const secret = await toDesiredChild(observed, { ...source, stillpoint: { retain } }, { generated });
  return { secret, hasNewValues: added.length > 0, isRegenerated };
}

/** Whether a parent without a record has children that were restored, or that a predecessor left with this Secret. */
async function hasLivedBefore({ fn, parent, reader, hasInventory }: Observed, isRetained: boolean): Promise<boolean> {
  if (hasInventory) return false;
  const born = Date.parse(parent.metadata.creationTimestamp ?? '') || Infinity;
  const found = await Promise.all(fn.owns.map((kind) => labelledChildren(fn, reader, nameOf(parent), kind)));
  return found.flat().some((live) => {
    const { origin, keep, controller } = observeChild(live);
    const isOlder = Date.parse(live.metadata.creationTimestamp ?? '') < born;
    return origin === 'restored' ? !controller : isRetained && keep === RETAINED && isOlder;
  });
}

function assertConsent({ parent, reader }: Observed, secret: ObjectRef, loss: number): void {
  const command = missingConsent(parent, secret, loss);
  if (reader.isPartial || !command) return;
  throw new PermanentError(
    `${describe(secret)} lacks values that were generated before, and that data may depend on. Restore it with its labels. Only if ` +
      `nothing needs the old values, have new ones made: ${command}`,
    { reason: 'SecretLost' },
  );
}
