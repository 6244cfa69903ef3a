// Anyone who may write a parent's status may have damaged its ledger. What does not fit is left out, and rebuilt.
import { isRecord, type JsonObject, recordsAt } from '../../kube/json.ts';
import { invalidLabel, type Labels } from '../../kube/labels.ts';
import { isNamespaceName, isObjectName, type ObjectRef, objectKey } from '../../kube/objects.ts';
import { CHILDREN, type Ledger, STATUS } from './ledger.ts';

/** Returns as much of the value as fits, or undefined. */
type Shape = (value: unknown) => unknown;

const when =
  (fits: (value: unknown) => boolean): Shape =>
  (value) =>
    fits(value) ? value : undefined;

const listOf =
  (item: Shape): Shape =>
  (value) =>
    Array.isArray(value) ? value.map(item).filter((kept) => kept !== undefined) : undefined;

function recordOf(required: Record<string, Shape>, optional: Record<string, Shape> = {}): Shape {
  const [needed, fields] = [Object.keys(required), Object.entries({ ...required, ...optional })];
  return (value) => {
    if (!isRecord(value)) return undefined;
    const kept: JsonObject = {};
    for (const [field, shape] of fields) {
      const inner = value[field] === undefined ? undefined : shape(value[field]);
      if (inner !== undefined) kept[field] = inner;
    }
    return needed.every((field) => field in kept) ? kept : undefined;
  };
}

const mapOf =
  (item: Shape): Shape =>
  (value) =>
    isRecord(value) ? recordOf({}, Object.fromEntries(Object.keys(value).map((key) => [key, item])))(value) : undefined;

const isText = (value: unknown): boolean => typeof value === 'string';
const text = when(isText);
const texts = listOf(text);
const time = when((value) => isText(value) && Date.parse(value as string) > 0);
const count = when((value) => Number.isSafeInteger(value) && (value as number) > 0);
const flag = when((value) => value === true);
const [name, namespace] = [when(isObjectName), when(isNamespaceName)];
const labels = when((value) => isRecord(value) && Object.values(value).every(isText) && !invalidLabel(value as Labels));
const type = { apiVersion: text, kind: text };

const rewrites = recordOf({ fields: texts, count, at: time, inputs: text }, { rival: text, varies: flag, until: time });
const reads = listOf(recordOf(type, { namespace, name, labels, found: texts }));
const action = recordOf({ action: text, kind: text, name }, { namespace, fields: texts });

const child = recordOf(
  { ...type, name },
  {
    namespace,
    receipt: text,
    held: flag,
    staged: mapOf(text),
    content: text,
    patch: when((value) => value === 'released' || value === 'retained'),
    conditions: texts,
    merged: flag,
    running: flag,
    finished: flag,
    generated: recordOf(
      { keys: texts, calls: texts },
      { retain: when((value) => typeof value === 'boolean'), losses: count },
    ),
    bound: text,
    unstamped: text,
    readyWhen: text,
    tested: flag,
    group: text,
    rank: count,
  },
);

const effect = {
  revision: text,
  succeeded: text,
  reads,
  seen: text,
  due: time,
  fields: texts,
  cause: text,
  wait: count,
  rerun: text,
  secrets: texts,
  failure: text,
  failures: count,
  fault: text,
  timedOut: flag,
  refusal: recordOf({ reason: text, message: text }),
};

const FIELDS: Record<keyof Ledger, Shape> = {
  revision: text,
  outcome: text,
  refused: text,
  release: text,
  children: listOf(child),
  recovering: flag,
  readsStatus: flag,
  finished: texts,
  reads,
  due: time,
  brief: flag,
  attempts: count,
  effect: recordOf({}, effect),
  rewrites: mapOf(rewrites),
  admitted: recordOf({ revision: text, metadata: text }, { spec: (value) => value, changes: when(isRecord) }),
  finalized: flag,
  rendered: text,
  rollout: recordOf(
    { release: text, standing: text },
    {
      wasReady: flag,
      isHurt: flag,
      movedAt: time,
      readyAt: time,
      decidedAt: time,
      watchedUntil: time,
      falteredAt: time,
      due: time,
      failure: text,
    },
  ),
  changes: listOf(recordOf({ at: time, cause: text, actions: listOf(action) }, { more: count })),
};

const ledgerShape = recordOf({}, FIELDS);

/** Formats 1 and 2 counted rewrites in three places. */
function withRewrites(stored: JsonObject): JsonObject {
  const ofChildren = recordsAt(stored, ['children']).flatMap((entry) =>
    entry.streak && child(entry) ? [[objectKey(entry as unknown as ObjectRef), entry.streak]] : [],
  );
  const earlier = [[STATUS, stored.streak], [CHILDREN, stored.churn], ...ofChildren].filter(([, one]) => one);
  return earlier.length > 0 ? { rewrites: Object.fromEntries(earlier), ...stored } : stored;
}

/** Undefined for a parent that was never reconciled. */
export function parseLedger(stored: unknown): Ledger | undefined {
  if (stored === undefined) return undefined;
  const ledger = (ledgerShape(isRecord(stored) ? withRewrites(stored) : stored) ?? {}) as Ledger;
  const given = isRecord(stored) ? (stored.children ?? []) : undefined;
  const isWhole = !!ledger.revision && Array.isArray(given) && given.length === (ledger.children?.length ?? 0);
  return isWhole ? ledger : { ...ledger, recovering: true };
}
