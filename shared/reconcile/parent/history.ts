// A restore brings no status. So what must never happen twice is kept in an annotation of the parent as well.
import { historyAnnotationOf } from '../../definition/names.ts';
import { canonicalJson, isRecord, recordsAt, tryParseJson, valueAt } from '../../kube/json.ts';
import { type KubeObject, type ObjectRef, qualifiedName } from '../../kube/objects.ts';
import { type ParentName, parseName } from './identity.ts';
import type { Ledger } from './ledger.ts';

// With names of 63 characters, each is a quarter of the room that a parent has for annotations.
const MAX_FINISHED = 1000;
const MAX_CLAIMS = 500;
/** Velero gives it to all that it restores, which it may put into a namespace of another name. */
const RESTORE_LABEL = 'velero.io/restore-name';

/** The annotation's value: the run-once Jobs that have finished, the Secrets that were generated, and the bound claims. */
export function historyOf({ metadata }: KubeObject, { children = [], finished = [] }: Ledger): string | undefined {
  const relative = ({ namespace, name }: ParentName): string =>
    namespace === metadata.namespace ? name : qualifiedName({ namespace, name });
  const jobs = [...finished.map(parseName), ...children.filter((entry) => entry.finished)].map(relative);
  const secrets = children.flatMap(({ generated, ...ref }) =>
    generated ? { name: relative(ref), keys: generated.keys, losses: generated.losses } : [],
  );
  const claims = children.flatMap(({ bound, ...ref }) => (bound ? { name: relative(ref), bound } : []));
  if (jobs.length + secrets.length + claims.length === 0) return undefined;
  return canonicalJson({
    parent: qualifiedName(metadata),
    finished: jobs.length > 0 ? [...new Set(jobs)].slice(-MAX_FINISHED) : undefined,
    generated: secrets.length > 0 ? secrets : undefined,
    claims: claims.length > 0 ? claims.slice(0, MAX_CLAIMS) : undefined,
  });
}

/** As much of a stored ledger as the annotation tells. A copy of a parent has its annotations, but not its past. */
export function ledgerInHistory(functionName: string, { metadata }: KubeObject): unknown {
  const history = tryParseJson(metadata.annotations?.[historyAnnotationOf(functionName)] ?? 'null');
  if (!isRecord(history)) return undefined;
  const { namespace, name } = parseName(String(history.parent));
  if (name !== metadata.name || (namespace !== metadata.namespace && !metadata.labels?.[RESTORE_LABEL]))
    return undefined;
  const absolute = (relative: unknown): ParentName => ({
    namespace: metadata.namespace,
    ...parseName(String(relative)),
  });
  const refTo = (kind: string, relative: unknown): ObjectRef => ({ apiVersion: 'v1', kind, ...absolute(relative) });
  return {
    finished: [valueAt(history, ['finished']) ?? []].flat().map((job) => qualifiedName(absolute(job))),
    children: [
      ...recordsAt(history, ['generated']).map(({ name, ...generated }) => ({
        ...refTo('Secret', name),
        generated: { ...generated, calls: [] },
      })),
      ...recordsAt(history, ['claims']).map(({ name, bound }) => ({ ...refTo('PersistentVolumeClaim', name), bound })),
    ],
  };
}
