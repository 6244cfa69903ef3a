// The Secrets that an effect returns. The outside may never give their values again, so nothing may keep them from being stored.
import { invalidResult } from '../../definition/permanent-error.ts';
import { hasCode } from '../../kube/errors.ts';
import { isRecord } from '../../kube/json.ts';
import { describe, type ObjectRef } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { nextInSequence } from '../context/sequence.ts';
import { writeSecret } from '../execute/store-secret.ts';
import type { Step } from '../observe/change-set.ts';
import { RETAINED } from '../observe/child.ts';
import { ClusterReader } from '../observe/cluster-reader.ts';
import { type Observed, withChildren } from '../observe/observe.ts';
import { parseName } from '../parent/identity.ts';
import { planChild } from '../plan/planned-child.ts';
import type { DesiredChild } from '../render/desired.ts';
import { toDesiredChild } from '../render/desired-child.ts';
import type { Lookups } from '../render/lookups.ts';
import type { Access } from '../writer/access.ts';
import { ChildWriter, type Fence } from '../writer/child-writer.ts';

const ATTEMPTS = 5;

export const issuedRef = (name: string): ObjectRef => ({ apiVersion: 'v1', kind: 'Secret', ...parseName(name) });

/** The outside may quote a value that it once issued, though the hook has not looked it up. */
export async function noteIssued(lookups: Lookups, names: readonly string[] = []): Promise<void> {
  const secrets = await inParallel(names.map(issuedRef), (ref) => lookups.observed.reader.get(ref));
  lookups.quotable.push(...secrets.flatMap((secret) => secret ?? []));
}

/** Each is named `name`, or `namespace/name`. It goes with its parent, and is never pruned before. */
export async function toSecrets(observed: Observed, secrets: unknown = {}): Promise<DesiredChild[]> {
  if (!isRecord(secrets)) throw invalidResult("`secrets` must be an object, such as { 'db-login': { password } }.");
  const toSecret = async ([name, stringData]: [string, unknown]): Promise<DesiredChild> => {
    if (!isRecord(stringData)) throw invalidResult(`secrets[${name}] must be an object of strings.`);
    const stray = Object.keys(stringData).find((key) => typeof stringData[key] !== 'string');
    if (stray !== undefined) throw invalidResult(`secrets[${name}].${stray} must be a string.`);
    const generated = { keys: Object.keys(stringData).sort(), calls: [], retain: false };
    const source = { apiVersion: 'v1', kind: 'Secret', metadata: parseName(name), stringData };
    return toDesiredChild(observed, source, { generated });
  };
  return Promise.all(Object.entries(secrets).map(toSecret));
}

/** Call it under the Lease, which stands in for the fence: neither an edit of the parent nor the deadline stops it. */
export async function storeIssued(
  { parentWriter, reader }: Access,
  before: Observed,
  secret: DesiredChild,
): Promise<Step> {
  const { client, store } = parentWriter.controller;
  const fence: Fence = { confirmAfter: async () => nextInSequence(), authorize: async () => {} };
  for (let attempt = 1; ; attempt++) {
    // The last attempt has shown the store to be behind.
    const own = new ClusterReader(client, store, attempt > 1);
    const writer = new ChildWriter({ client, reader: own, store, fence });
    try {
      const observed = await withChildren({ ...before, reader: own }, [secret.ref]);
      const planned = planChild(observed, secret);
      if (planned.refusal) throw planned.refusal;
      assertReplaceable(observed, secret);
      if (planned.isSettled) return { ref: secret.ref, entry: planned.entry, child: planned.observed };
      const step = await writeSecret(parentWriter, writer, observed, planned);
      if (step.live) reader.noteWrite(step.live);
      return step;
    } catch (error) {
      if (attempt === ATTEMPTS || !(hasCode(error, 409) || hasCode(error, 0) || hasCode(error, 503))) throw error;
    }
  }
}

/** A value of `once` is never replaced, whichever hook or earlier parent made it. */
function assertReplaceable({ inventory, children }: Observed, { key, ref }: DesiredChild): void {
  if (!inventory.get(key)?.generated?.calls.length && children.get(key)?.keep !== RETAINED) return;
  throw invalidResult(
    `${describe(ref)} is retained or made by \`once\`, so the effect's \`secrets\` cannot replace it. Use another name.`,
  );
}
