// Calls `reconcile`, `effect` or `finalize` with its context, and checks the shape of what it returns.
import type { Context } from '../../definition/definition.ts';
import { invalidResult, PermanentError } from '../../definition/permanent-error.ts';
import { isDeeperThan, isRecord, type JsonObject, MAX_DEPTH } from '../../kube/json.ts';
import type { LiveObject } from '../../kube/objects.ts';
import { usersAnnotations } from '../parent/identity.ts';
import { parentKindOf } from '../parent/parent-kind.ts';
import type { Lookups } from './lookups.ts';

export interface Hook<Result> {
  name: string;
  run(context: Context): Result | undefined | Promise<Result | undefined>;
  /** The keys that its result may have. */
  keys: readonly (keyof Result & string)[];
}

export async function callAuthor<Result>(lookups: Lookups, hook: Hook<Result>): Promise<Partial<Result>> {
  const { now, signal } = lookups.options;
  const failures: unknown[] = [];
  const noting = <Value>(lookup: Promise<Value>): Promise<Value> => {
    lookup.catch((error: unknown) => failures.push(error));
    return lookup;
  };
  const context: Context = {
    parent: await presentParent(lookups),
    live: (kind) => noting(lookups.live(kind)),
    get: (kind, name, options) => noting(lookups.get(kind, name, options)),
    list: (kind, options) => noting(lookups.list(kind, options)),
    wouldRestart: (child) => noting(lookups.wouldRestart(child)),
    once: (name, generate, options) => noting(lookups.once(name, generate, options)),
    now: new Date(now),
    signal,
  };
  const run = async (): Promise<Result | undefined> => hook.run(context);
  const result = await untilAborted(signal, () => lookups.noteCall(run())).catch((error: unknown) => {
    throw failures[0] ?? error;
  });
  // Had the function caught a failed read and carried on, its answer would prune or overwrite on a false premise.
  if (failures.length > 0) throw failures[0];
  if (result === undefined || result === null) return {};
  if (!isRecord(result)) throw invalidResult(`\`${hook.name}\` must return an object, such as { ${hook.keys[0]} }.`);
  const unknown = Object.keys(result).find((key) => !(hook.keys as readonly string[]).includes(key));
  if (unknown) throw invalidResult(`\`${hook.name}\` returned \`${unknown}\`. It may return ${hook.keys.join(', ')}.`);
  return result as Partial<Result>;
}

function untilAborted<Value>(signal: AbortSignal, work: () => Promise<Value>): Promise<Value> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const abort = (): void => reject(signal.reason);
    signal.addEventListener('abort', abort);
    work()
      .then(resolve, reject)
      .finally(() => signal.removeEventListener('abort', abort));
  });
}

/** A parent that is leaving must be able to go, so its spec is passed on as it is stored if it is invalid. */
async function presentParent(lookups: Lookups): Promise<LiveObject> {
  const { fn, parent, revision, ledger } = lookups.observed;
  const { isLeaving } = lookups.options;
  const { spec } = ledger.admitted && (isLeaving || ledger.admitted.revision === revision) ? ledger.admitted : parent;
  if (isDeeperThan(spec, MAX_DEPTH) && !isLeaving) {
    throw new PermanentError(`spec is nested more than ${MAX_DEPTH} levels deep.`, { reason: 'InvalidSpec' });
  }
  const { managedFields: _bulky, ...metadata } = parent.metadata;
  const { status, spec: _stored, ...shown }: LiveObject = { ...parent, metadata };
  if (metadata.annotations) metadata.annotations = usersAnnotations(parent);
  const copy = structuredClone(shown) as LiveObject;
  const parsing = parentKindOf(fn).parseSpec(structuredClone(spec));
  const parsed = await (isLeaving ? parsing.catch(() => structuredClone(spec)) : parsing);
  if (parsed !== undefined) copy.spec = parsed;
  let statusCopy: unknown;
  // A function that never looks at its status need not run again for our write of it.
  return Object.defineProperty(copy, 'status', {
    enumerable: true,
    get() {
      lookups.sawStatus = true;
      const { stillpoint: _ledger, ...visible } = (status ?? {}) as JsonObject;
      statusCopy ??= structuredClone(visible);
      return statusCopy;
    },
  });
}
