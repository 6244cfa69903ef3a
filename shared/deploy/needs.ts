// Divides the kinds of an installation between Knative's sources and our own watcher.
import type { WatchedFunction } from '../hosts/watcher/watched-function.ts';
import { builtinResource } from '../kube/builtin-kinds.ts';
import { sameKind, type TypeRef } from '../kube/objects.ts';
import { functionsIn, type Member } from './member.ts';
import type { Needs } from './shared-objects.ts';
import { needsWatcher, type Watch } from './watches.ts';

/** @param cluster Left out, every kind is taken to be served. */
export function needsOf(
  given: readonly Member[],
  cluster?: { serves(type: TypeRef): boolean },
): { needs: Needs; warnings: string[] } {
  // Whichever of them is deployed, the watcher has the same image.
  const members = given.toSorted((a, b) => (a.name < b.name ? -1 : 1));
  const functions = members.flatMap(functionsIn);
  const warnings = new Set<string>();
  const nameOf = ({ kind, apiVersion }: TypeRef): string => `${kind} (${apiVersion})`;
  const unwatched = (type: TypeRef, reason: string): false => {
    warnings.add(`${nameOf(type)} is not watched, so only the sweep notices its changes: ${reason}`);
    return false;
  };
  /** Without its kind, an adapter would crash, and the watcher would never be ready. */
  const isServed = (type: TypeRef): boolean => {
    if (cluster)
      return cluster.serves(type) || unwatched(type, 'the cluster does not serve it. Deploy again once it does.');
    if (!builtinResource(type) && !functions.some(({ parent }) => parent.own && sameKind(parent, type)))
      warnings.add(`Install ${nameOf(type)} before these manifests: its source cannot start without it.`);
    return true;
  };
  const isForAdapter = (watch: Watch, { name, source, watcher }: Member): boolean => {
    if (!needsWatcher(watch, source)) return isServed(watch);
    return (
      !watcher &&
      unwatched(watch, `Knative guesses its plural wrong, and no installed image of ${name} holds a watcher.`)
    );
  };

  const watches = members.flatMap((member) => member.watches.filter((watch) => isForAdapter(watch, member)));
  // The watcher takes up any other kind once it is served.
  const outlines: WatchedFunction[] = members
    .flatMap(({ watcher }) => watcher?.outlines ?? [])
    .filter(({ resource }) => isServed(resource));
  const lender = members.find(({ watcher }) => watcher)?.watcher;
  const watcher = lender && outlines.length > 0 ? { ...lender, outlines } : undefined;
  return { needs: { functionNames: functions.map(({ name }) => name), watches, watcher }, warnings: [...warnings] };
}
