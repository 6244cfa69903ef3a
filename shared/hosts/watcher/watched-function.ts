// What the watcher is told of each function. It runs none of their code, so one pod serves functions of any image.
import { isSecret } from '../../apply/secrets.ts';
import type { FunctionDefinition, OwnedKind, ReadKind } from '../../definition/definition.ts';
import type { ResourceInfo } from '../../kube/builtin-kinds.ts';
import type { Labels } from '../../kube/labels.ts';
import type { TypeRef } from '../../kube/objects.ts';

/** Holds the watched functions, as JSON. */
export const FUNCTIONS_VARIABLE = 'STILLPOINT_WATCHER_FUNCTIONS';
/** Separated by commas. Always set, since Knative does not notice that a ContainerSource has lost a variable. */
export const NAMESPACES_VARIABLE = 'STILLPOINT_WATCHER_NAMESPACES';
export const ALL_NAMESPACES = '*';

/** It is stored in clusters, and may be read by the image of another release. Fields may only be added. */
export interface WatchedFunction {
  name: string;
  resource: TypeRef & ResourceInfo & { own: boolean; labels: Labels };
  /** These two hold only the kinds whose changes the watcher sends. */
  owns: OwnedKind[];
  reads: ReadKind[];
  /** Otherwise parents are watched only to learn what they read. */
  sendsParents: boolean;
  /** The name of the Knative Service that runs it. Left out where the function never rests. */
  operator?: string;
}

/** Undefined if the function has no kind that `isSent`. */
export function watchedFunctionOf(
  fn: FunctionDefinition,
  isSent: (kind: TypeRef & ResourceInfo) => boolean,
): WatchedFunction | undefined {
  const { apiVersion, kind, plural, namespaced, own } = fn.resource;
  const labels = fn.resource.own ? {} : fn.resource.labels;
  const owns = fn.owns.filter(isSent);
  const reads = fn.reads.filter((each) => each.watch && isSent(each));
  const sendsParents = isSent(fn.resource);
  if (!sendsParents && owns.length + reads.length === 0) return undefined;
  return { name: fn.name, resource: { apiVersion, kind, plural, namespaced, own, labels }, owns, reads, sendsParents };
}

/** Watches, routing and the index of parents ask a function for nothing but its name and its kinds. */
export const asFunction = (watched: WatchedFunction): FunctionDefinition => watched as unknown as FunctionDefinition;

/** The broker would hand a Secret's data to every subscriber and dead-letter sink. */
export const mayTravelWhole = (type: TypeRef): boolean => !isSecret(type);
