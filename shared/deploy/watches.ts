// Which objects wake a function, and how few watches serve several functions.
import type { FunctionDefinition } from '../definition/definition.ts';
import { FUNCTION_LABEL, SERVERLESS_LABEL } from '../definition/names.ts';
import { guessedPlural } from '../events/encode-change.ts';
import { mayTravelWhole } from '../hosts/watcher/watched-function.ts';
import type { ResourceInfo } from '../kube/builtin-kinds.ts';
import { canonicalJson } from '../kube/json.ts';
import { hasLabels, type Labels } from '../kube/labels.ts';
import { kindKey, type TypeRef } from '../kube/objects.ts';

/** A Resource event holds the whole object; a Reference event only names it. */
export type Mode = 'Resource' | 'Reference';

export interface Watch extends TypeRef, ResourceInfo {
  mode: Mode;
  labels: Labels;
  /** Only objects that some function made. */
  children: boolean;
}

export function watchesOf({ resource, owns, reads }: FunctionDefinition): Watch[] {
  return fewestWatches([
    watch(resource, 'Resource', resource.own ? {} : resource.labels),
    ...owns.map((kind) => ({ ...watch(kind, 'Resource', {}), children: true })),
    ...reads.flatMap((kind) => (kind.watch ? watch(kind, 'Reference', kind.watch) : [])),
  ]);
}

function watch({ apiVersion, kind, plural, namespaced }: TypeRef & ResourceInfo, mode: Mode, labels: Labels): Watch {
  const secret = !mayTravelWhole({ apiVersion, kind });
  return { apiVersion, kind, plural, namespaced, mode: secret ? 'Reference' : mode, labels, children: false };
}

/**
 * Drops each watch that another covers, and sorts the rest. Any change to a source restarts its adapter, which
 * loses events, so the result does not depend on the order or the names of the functions.
 */
export function fewestWatches(watches: readonly Watch[]): Watch[] {
  const distinct = [...new Map(watches.map((each) => [canonicalJson(each), each]))]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, each]) => each);
  return distinct.filter((narrow, index) =>
    distinct.every((wide, other) => !covers(wide, narrow) || (covers(narrow, wide) && index <= other)),
  );
}

const covers = (wide: Watch, narrow: Watch): boolean =>
  wide.apiVersion === narrow.apiVersion &&
  wide.kind === narrow.kind &&
  wide.mode === narrow.mode &&
  (narrow.children || !wide.children) &&
  hasLabels(narrow.labels, wide.labels);

/** The kinds that change when a function scales. Hearing that its own pod has ended would start the next. */
const SCALING_KINDS =
  /^(\/(Pod|Service|Endpoints)|apps\/(Deployment|ReplicaSet)|.*\/EndpointSlice|.*\.knative\.dev\/.*)$/;

/** @param functionNames Those of the installation. Another one's children are not its concern. */
export function selectorOf(watch: Watch, functionNames: readonly string[]): object | undefined {
  const { children, labels } = watch;
  if (children)
    return { matchExpressions: [{ key: FUNCTION_LABEL, operator: 'In', values: functionNames.toSorted() }] };
  if (Object.keys(labels).length > 0) return { matchLabels: labels };
  const notOurs = { matchExpressions: [{ key: SERVERLESS_LABEL, operator: 'DoesNotExist' }] };
  return SCALING_KINDS.test(kindKey(watch)) ? notOurs : undefined;
}

/** Who watches: Knative's ApiServerSource for the kinds that it can, or our own watcher for all. */
export type Source = 'apiserver' | 'builtin';

export const needsWatcher = ({ kind, plural }: TypeRef & ResourceInfo, source?: Source): boolean =>
  source === 'builtin' || guessedPlural(kind) !== plural;
