// From functions and options to all that a cluster needs. It reads no cluster and no file.
import { digest } from '../apply/digest.ts';
import { crdOf } from '../definition/crd.ts';
import type { FunctionDefinition } from '../definition/definition.ts';
import { RELEASE_ANNOTATION } from '../definition/names.ts';
import { builtinResource } from '../kube/builtin-kinds.ts';
import { UsageError } from '../kube/errors.ts';
import { describe, type KubeObject, objectKey, refOf, sameKind, type TypeRef } from '../kube/objects.ts';
import { headOf, type Installation, type InstallationOptions, installationOf } from './installation.ts';
import { ACCOUNT, INSTALL_ORDER, NAMESPACE, SECRET } from './kinds.ts';
import { type Member, memberAnnotations, memberOf } from './member.ts';
import { functionGrants, releaseGrant, rolesOf } from './rbac.ts';
import { type Release, runtimeVariables, serviceObjects } from './service.ts';
import { pingSourcesOf, sharedObjects } from './sources.ts';
import { type DeliveryOptions, requestTimeoutSeconds, triggersOf } from './triggers.ts';
import { guessedPlural, type Watch } from './watches.ts';

export interface ManifestOptions extends InstallationOptions, DeliveryOptions {
  /** A function's image is `REGISTRY/NAME:TAG`. Not needed with `url`. */
  registry?: string;
  tag?: string;
  /** By function name. These come before `registry` and `tag`. */
  images?: ReadonlyMap<string, string>;
}

/** What `deploy` knows of the cluster and `manifests` does not. */
export interface ClusterFacts {
  /** Functions that are installed and stay. The shared objects go on serving them. */
  others: readonly Member[];
  serves(type: TypeRef): boolean;
}

export interface Manifests {
  /** In the order in which to apply them. */
  objects: KubeObject[];
  warnings: string[];
}

export function manifestsOf(
  functions: readonly FunctionDefinition[],
  options: ManifestOptions,
  cluster?: ClusterFacts,
): Manifests {
  const installation = installationOf(options);
  if (options.url && functions.length > 1) throw new UsageError('One URL serves one function. Give a single file.');
  const members = [...functions.map((fn) => memberOf(fn, installation)), ...(cluster?.others ?? [])];
  const { watches, warnings } = watchable(members, cluster);
  const objects = [
    ...(functions.length > 0 ? [{ ...NAMESPACE, metadata: { name: installation.namespace } }] : []),
    ...(members.length > 0 ? sharedObjects(watches, installation) : []),
    ...functions.flatMap((fn) => functionObjects(fn, installation, options)),
  ].sort(byInstallOrder);
  refuseClashes(objects);
  return { objects, warnings: [...warnings, ...functions.flatMap((fn) => cautions(fn, installation, options))] };
}

const rankOf = (object: TypeRef): number => INSTALL_ORDER.findIndex((kind) => sameKind(kind, object));

export const byInstallOrder = (a: KubeObject, b: KubeObject): number =>
  rankOf(a) - rankOf(b) || (objectKey(refOf(a)) < objectKey(refOf(b)) ? -1 : 1);

export const tokenSecretOf = (functionName: string): string => `${functionName}-token`;

function functionObjects(fn: FunctionDefinition, installation: Installation, options: ManifestOptions): KubeObject[] {
  const release = options.url ? undefined : releaseOf(fn, installation, options);
  const grants = [...functionGrants(fn, installation), ...(release ? [releaseGrant(fn.name, installation)] : [])];
  const account = headOf(ACCOUNT, fn.name, installation, fn.name);
  account.metadata.annotations = {
    ...fn.settings.accountAnnotations,
    ...memberAnnotations(memberOf(fn, installation)),
    ...(release && { [RELEASE_ANNOTATION]: release.id }),
  };
  return [
    ...(fn.resource.own ? [crdOf(fn)] : []),
    account,
    ...rolesOf(fn.name, grants, installation, fn.name),
    ...(release ? serviceObjects(fn, release, installation, options) : [tokenSecret(fn.name, installation)]),
    ...triggersOf(fn, installation, options),
    ...pingSourcesOf(fn.name, installation),
  ];
}

function releaseOf(fn: FunctionDefinition, installation: Installation, options: ManifestOptions): Release {
  const image = imageOf(fn.name, options);
  return { image, id: digest([image, fn.settings, runtimeVariables(fn.name, installation, options)]) };
}

function imageOf(functionName: string, { images, registry, tag = 'latest' }: ManifestOptions): string {
  const image = images?.get(functionName) ?? (registry && `${registry}/${functionName}:${tag}`);
  if (!image) throw new UsageError('Give --registry, such as ghcr.io/acme, so that the function has an image.');
  return image;
}

/** Kubernetes fills it in. A function outside the cluster has no kubelet to rotate a token for it. */
function tokenSecret(functionName: string, installation: Installation): KubeObject {
  const secret = headOf(SECRET, tokenSecretOf(functionName), installation, functionName);
  secret.metadata.annotations = { 'kubernetes.io/service-account.name': functionName };
  return { ...secret, type: 'kubernetes.io/service-account-token' };
}

/** Leaves out the kinds that would crash Knative's adapter, or that it would silently never watch. */
function watchable(members: readonly Member[], cluster?: ClusterFacts): { watches: Watch[]; warnings: string[] } {
  const warnings = new Set<string>();
  const isOurs = (type: TypeRef): boolean => members.some(({ parent }) => parent.own && sameKind(parent, type));
  const watches = members
    .flatMap((member) => member.watches)
    .filter((watch) => {
      const kind = `${watch.kind} (${watch.apiVersion})`;
      const unwatched = `${kind} is not watched, so only the sweep notices its changes:`;
      const guess = guessedPlural(watch.kind);
      if (guess !== watch.plural) {
        warnings.add(`${unwatched} Knative takes its plural to be "${guess}", and it is "${watch.plural}".`);
        return false;
      }
      if (cluster && !cluster.serves(watch)) {
        warnings.add(`${unwatched} the cluster does not serve it. Deploy again once it does.`);
        return false;
      }
      if (!cluster && !builtinResource(watch) && !isOurs(watch)) {
        warnings.add(`Install ${kind} before these manifests: Knative's source cannot start without it.`);
      }
      return true;
    });
  return { watches, warnings: [...warnings] };
}

function cautions(fn: FunctionDefinition, installation: Installation, options: ManifestOptions): string[] {
  const reachesOut = !fn.resource.namespaced || [...fn.owns, ...fn.reads].some((kind) => kind.anywhere);
  const seconds = requestTimeoutSeconds(fn);
  return [
    installation.watchNamespaces &&
      reachesOut &&
      `${fn.name} reaches beyond the watched namespaces. It gets rights there, but only the sweep notices changes there.`,
    fn.settings.timeoutMs > seconds * 1000 &&
      `Knative ends a request after ${seconds} s, which is before the settings.timeout of ${fn.name}.`,
    installation.broker &&
      options.retryAfter &&
      `A Kafka broker ignores Retry-After. Leave out --retry-after if ${installation.broker} is one.`,
  ].filter((warning) => typeof warning === 'string');
}

function refuseClashes(sorted: readonly KubeObject[]): void {
  const refs = sorted.map(refOf);
  const keys = refs.map(objectKey);
  const clash = refs.find((_, index) => keys[index] === keys[index - 1]);
  if (clash) throw new UsageError(`${describe(clash)} is needed twice. Give each function its own name and kind.`);
}
