// The state in which a run ends, without what is known to differ from one run to the next.
import { contentOf } from '../../../apply/digest.ts';
import { decodeSecret, isSecret } from '../../../apply/secrets.ts';
import { CHILD_LABEL, MOUNTS_ANNOTATION, PARENT_LABEL } from '../../../definition/names.ts';
import { isRecord, type JsonObject, recordsAt } from '../../../kube/json.ts';
import { type LiveObject, objectKey, qualifiedName, refOf } from '../../../kube/objects.ts';
import { marksOf } from '../../../reconcile/observe/child.ts';
import { usersAnnotations } from '../../../reconcile/parent/identity.ts';
import type { ChildEntry } from '../../../reconcile/parent/ledger.ts';
import type { Ending, Tag } from './story.ts';

export interface Remains {
  parent: LiveObject;
  /** The other objects of the run. */
  objects: LiveObject[];
  /** Those of them that one of the functions reconciles. */
  parents: LiveObject[];
  entries: ChildEntry[];
  /** Further parts, each with its tag. */
  extras: [name: string, value: unknown, tag?: Tag][];
  /** Of the run's namespace or parent. */
  name: string;
  /** Every spec that it has had, as text. */
  specs: string;
  /** When the run began and ended, by any clock. */
  span: [number, number];
}

/** Digests of a name or a uid, and a count of a DaemonSet's templates. */
const BOOKKEEPING = new Set([PARENT_LABEL, CHILD_LABEL, MOUNTS_ANNOTATION, 'deprecated.daemonset.template.generation']);
// A shorter one may be a word that stands elsewhere by chance.
const SHORTEST_GENERATED = 12;
const TIME = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z/g;
const EPOCH = /\b\d{10}(\d{3})?\b/g;
const UID = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g;

/** The status without its bookkeeping. A condition's message may tell how it came about. */
function statusOf(live: LiveObject): JsonObject {
  const { stillpoint: _ledger, observedGeneration: _generation, ...fields } = isRecord(live.status) ? live.status : {};
  const conditions = recordsAt(fields, ['conditions']).map(({ type, status, reason }) => [
    type,
    `${status} (${reason})`,
  ]);
  return { ...fields, conditions: Object.fromEntries(conditions) };
}

export const stateOf = (live: LiveObject): JsonObject => ({
  ...contentOf({ ...live, metadata: { ...live.metadata, annotations: usersAnnotations(live) } }),
  status: statusOf(live),
});

export function partsOf(remains: Remains): Pick<Ending, 'parts' | 'tags'> {
  const { parent, objects, parents, entries, extras } = remains;
  const entryOf = new Map(entries.map((entry) => [objectKey(entry), entry]));
  const tagOf = (live: LiveObject): Tag | undefined => {
    const { generated, running, finished, patch } = entryOf.get(objectKey(refOf(live))) ?? {};
    const { keep } = marksOf(live);
    // After a crash, the Secret of an effect may have no entry.
    if (generated || keep === 'generated') return 'generated';
    return keep || running || finished || patch === 'retained' ? 'kept' : undefined;
  };
  const nameOf = ({ kind, metadata }: LiveObject): string =>
    `${kind} ${metadata.namespace === parent.metadata.namespace ? metadata.name : qualifiedName(metadata)}`;
  const shown = (live: LiveObject): JsonObject => ({
    ...stateOf(live),
    ...(!parents.includes(live) && { status: undefined }),
    ...(isSecret(live) && { data: tagOf(live) === 'generated' ? sizesIn(live) : decodeSecret(live) }),
  });
  const all: Remains['extras'] = [
    ['the status', statusOf(parent)],
    ...objects
      .map((live): Remains['extras'][0] => [nameOf(live), shown(live), tagOf(live)])
      .sort(([a], [b]) => (a < b ? -1 : 1)),
    ...extras,
  ];
  const neutral = neutralizer(
    remains,
    objects.filter((live) => tagOf(live) === 'generated'),
  );
  return {
    parts: Object.fromEntries(all.map(([name, value]) => [neutral(name), tidied(value, neutral)])),
    tags: Object.fromEntries(all.map(([name, , tag]) => [neutral(name), tag])),
  };
}

const sizesIn = (secret: LiveObject): JsonObject =>
  Object.fromEntries(Object.entries(decodeSecret(secret)).map(([key, value]) => [key, value.length]));

/** Puts a name in the place of each value that is the run's own. A stale copy of one therefore still shows. */
function neutralizer(
  { parent, objects, name, specs, span }: Remains,
  generated: LiveObject[],
): (text: string) => string {
  const uids = new Map([parent, ...objects].map(({ kind, metadata }) => [metadata.uid, `<uid of a ${kind}>`]));
  const values = generated
    .flatMap((secret) => Object.entries(decodeSecret(secret)))
    .filter(([, value]) => value.length >= SHORTEST_GENERATED && !specs.includes(value));
  const unlessDuringRun = (text: string, time: number): string =>
    span[0] <= time && time <= span[1] ? '<time>' : text;
  return (text) =>
    values
      .reduce((result, [key, value]) => result.replaceAll(value, `<generated ${key}>`), text)
      .replaceAll(name, '<case>')
      .replace(UID, (uid) => uids.get(uid) ?? uid)
      .replace(TIME, (time) => unlessDuringRun(time, Date.parse(time)))
      .replace(EPOCH, (time) => unlessDuringRun(time, Number(time.padEnd(13, '0'))))
      .replace(/-simulated-\d+/g, '-simulated');
}

/** Without empty maps and lists, which the API server keeps or not by how they came to be empty. */
function tidied(value: unknown, neutral: (text: string) => string): unknown {
  if (typeof value === 'string') return neutral(value);
  if (typeof value === 'number') return neutral(String(value)) === '<time>' ? '<time>' : value;
  if (Array.isArray(value)) return value.length > 0 ? value.map((item) => tidied(item, neutral) ?? {}) : undefined;
  if (!isRecord(value)) return value;
  const entries = Object.entries(value)
    .filter(([key]) => !BOOKKEEPING.has(key))
    .map(([key, item]) => [neutral(key), tidied(item, neutral)])
    .filter(([, item]) => item !== undefined);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
