// The one place where an author's code runs.
import type { ZodType } from 'zod';
import { assertExactIntegers } from '../../apply/integers.ts';
import type { Context } from '../../definition/definition.ts';
import { PermanentError } from '../../definition/permanent-error.ts';
import { formatPath, isDeeperThan, isRecord, type JsonObject, type JsonPath, MAX_DEPTH } from '../../kube/json.ts';
import type { LiveObject } from '../../kube/objects.ts';
import { usersAnnotations } from '../parent/identity.ts';
import { parentKindOf } from '../parent/parent-kind.ts';
import { invalidResult } from './kinds.ts';
import type { Lookups } from './lookups.ts';

const SHOWN_ISSUES = 5;

export interface Hook<Result> {
  name: string;
  run(context: Context): Result | undefined | Promise<Result | undefined>;
  /** The keys that its result may have. */
  keys: readonly (keyof Result & string)[];
  /** An invalid spec is passed on as it is stored. */
  lenient?: boolean;
}

export async function callAuthor<Result>(lookups: Lookups, hook: Hook<Result>): Promise<Partial<Result>> {
  const { now, signal } = lookups.surroundings;
  const failures: unknown[] = [];
  const noting = <Value>(lookup: Promise<Value>): Promise<Value> => {
    lookup.catch((error: unknown) => failures.push(error));
    return lookup;
  };
  const context: Context = {
    parent: await presentParent(lookups, hook.lenient),
    live: (kind) => noting(lookups.live(kind)),
    get: (kind, name, options) => noting(lookups.get(kind, name, options)),
    list: (kind, options) => noting(lookups.list(kind, options)),
    once: (name, generate, options) => noting(lookups.once(name, generate, options)),
    now: new Date(now),
    signal,
  };
  const result = await untilAborted(signal, async () => hook.run(context)).catch((error: unknown) => {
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

async function presentParent(lookups: Lookups, lenient = false): Promise<LiveObject> {
  const { fn, parent } = lookups.observed;
  if (isDeeperThan(parent.spec, MAX_DEPTH) && !lenient) {
    throw new PermanentError(`spec is nested more than ${MAX_DEPTH} levels deep.`, { reason: 'InvalidSpec' });
  }
  const { managedFields: _bulky, ...metadata } = parent.metadata;
  const { status, ...shown }: LiveObject = { ...parent, metadata };
  if (metadata.annotations) metadata.annotations = usersAnnotations(parent);
  const copy = structuredClone(shown) as LiveObject;
  let statusCopy: unknown;
  const { schemas } = parentKindOf(fn);
  if (schemas) {
    if (!lenient) assertExactIntegers(copy.spec);
    const parsing = parseWith(schemas.spec, copy.spec ?? {}, 'spec', 'InvalidSpec');
    copy.spec = await (lenient ? parsing.catch(() => copy.spec) : parsing);
  }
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

export async function parseWith(schema: ZodType, value: unknown, root: string, reason: string): Promise<unknown> {
  const parsed = await schema.safeParseAsync(value);
  if (parsed.success) return parsed.data;
  const { issues } = parsed.error;
  const lines = issues
    .slice(0, SHOWN_ISSUES)
    .map(({ path, message }) => `${formatPath([root, ...path] as JsonPath)}: ${message}`);
  if (issues.length > SHOWN_ISSUES) lines.push(`and ${issues.length - SHOWN_ISSUES} more`);
  throw new PermanentError(lines.join('; '), { reason });
}
