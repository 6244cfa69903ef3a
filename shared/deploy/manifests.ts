// From operators and options to all that a cluster needs. It reads no cluster and no file.
import { crdOf, NEVER_PRUNED } from '../definition/crd.ts';
import type { FunctionDefinition } from '../definition/definition.ts';
import { ALARM_OFF, RELEASE_ANNOTATION } from '../definition/names.ts';
import {
  type Definition,
  functionsOf,
  hasFunctions,
  type OperatorDefinition,
  operatorOf,
} from '../definition/operator.ts';
import { isConverted } from '../definition/versions.ts';
import { UsageError } from '../kube/errors.ts';
import { describe, type KubeObject, objectKey, refOf, sameKind, type TypeRef } from '../kube/objects.ts';
import { deploymentOf } from './deployment.ts';
import { headOf, type Installation, type InstallationOptions, installationOf } from './installation.ts';
import { ACCOUNT, DEPLOYMENT, INSTALL_ORDER, NAMESPACE, POLICY, SECRET, SERVICE } from './installed-kinds.ts';
import { neededFeatures } from './knative-features.ts';
import { type Member, memberAnnotations, memberOf, usesKnative } from './member.ts';
import { needsOf } from './needs.ts';
import { type PodRelease, type RuntimeOptions, releaseOf, runtimeVariables } from './operator-pod.ts';
import { keepFieldsPolicy } from './policies/keep-fields.ts';
import { isPolicy } from './policies/policy.ts';
import { functionGrants, releaseGrants, replicaGrants, rolesOf } from './rbac.ts';
import { serviceObjects } from './service-objects.ts';
import { sharedObjects } from './shared-objects.ts';
import { pingSourcesOf } from './sources.ts';
import { requestTimeoutSeconds, triggersOf } from './triggers.ts';
import { converterOf, type WebhookOptions, webhookObjects } from './webhook-objects.ts';

export interface ManifestOptions extends InstallationOptions, RuntimeOptions, WebhookOptions {
  /** An operator's image is `REGISTRY/NAME:TAG`. Not needed with `url`. */
  registry?: string;
  tag?: string;
  /** By operator name. These come before `registry` and `tag`. */
  images?: ReadonlyMap<string, string>;
}

/** What `deploy` knows of the cluster and `manifests` does not. */
export interface ClusterFacts {
  /** Operators that are installed and stay. The shared objects go on serving them. */
  others: readonly Member[];
  serves(type: TypeRef): boolean;
  /** By operator name. A firewall may have been opened for it, so it stays unless another is asked for. */
  webhookPorts?: ReadonlyMap<string, number | undefined>;
}

export interface Manifests {
  /** In the order in which to apply them. */
  objects: KubeObject[];
  warnings: string[];
}

export function manifestsOf(
  definitions: readonly Definition[],
  options: ManifestOptions,
  cluster?: ClusterFacts,
): Manifests {
  const installation = installationOf(options);
  const operators = definitions.map(operatorOf);
  if (options.url && installation.source)
    throw new UsageError('--source builtin runs from an image, and --target deno has none.');
  if (options.url && operators.length > 1)
    throw new UsageError('One URL serves one function or operator. Give a single file.');
  const converted = options.url && functionsOf(operators).find(isConverted);
  if (converted)
    throw new UsageError(`${converted.name} has versions, whose webhook must run in the cluster. Leave out --url.`);
  const intercepting = options.url && operators.find(({ webhooks }) => webhooks.length > 0);
  if (intercepting) throw webhooksOnDeno(intercepting);
  const working = operators.filter(hasFunctions);
  const members = [...working.map((each) => memberFor(each, installation, options)), ...(cluster?.others ?? [])];
  const { needs, warnings } = needsOf(members.filter(usesKnative), cluster);
  // Those that share the sources agree on these. One that watches for itself may differ.
  const sharer = members.find(usesKnative);
  const shared = {
    ...installation,
    source: sharer?.source,
    watchNamespaces: sharer?.watchNamespaces,
    broker: sharer?.broker,
  };
  const home = { ...NAMESPACE, metadata: { name: installation.namespace, annotations: NEVER_PRUNED } };
  const lacksPolicies = cluster ? !cluster.serves(POLICY) : options.lacksPolicies;
  const objects = [
    ...(operators.length > 0 ? [home] : []),
    ...(sharer ? sharedObjects(needs, shared) : []),
    ...operators.flatMap((operator) => operatorObjects(operator, installation, { ...options, lacksPolicies }, cluster)),
  ]
    .filter((object) => !(lacksPolicies && isPolicy(object)))
    .sort(byInstallOrder);
  refuseClashes(objects, functionsOf(operators));
  // With a cluster at hand, its features are looked up instead.
  const unverified = usesServing(options) && !cluster ? working : [];
  return {
    objects,
    warnings: [
      ...warnings,
      ...functionsOf(operators).flatMap((fn) => cautions(fn, installation, options)),
      ...unverified.flatMap((operator) => [...neededFeatures(operator).values()]),
    ],
  };
}

export const webhooksOnDeno = ({ name }: OperatorDefinition): UsageError =>
  new UsageError(`${name} has webhooks, which must run in the cluster. Use --target knative or kubernetes.`);

const memberFor = (operator: OperatorDefinition, installation: Installation, options: ManifestOptions): Member =>
  memberOf(operator, installation, options.target, options.url ? undefined : imageOf(operator.name, options));

export const usesServing = (options: RuntimeOptions): boolean => usesKnative(options) && !options.url;

const rankOf = (object: TypeRef): number => INSTALL_ORDER.findIndex((kind) => sameKind(kind, object));

export const byInstallOrder = (a: KubeObject, b: KubeObject): number =>
  rankOf(a) - rankOf(b) || (objectKey(refOf(a)) < objectKey(refOf(b)) ? -1 : 1);

export const tokenSecretOf = (operatorName: string): string => `${operatorName}-token`;

function operatorObjects(
  operator: OperatorDefinition,
  installation: Installation,
  options: ManifestOptions,
  cluster?: ClusterFacts,
): KubeObject[] {
  const { name, functions, settings } = operator;
  const webhookPort = options.webhookPort ?? cluster?.webhookPorts?.get(name);
  const webhooksFrom = (image: string): KubeObject[] =>
    webhookObjects(operator, image, installation, { ...options, webhookPort });
  if (!hasFunctions(operator)) return webhooksFrom(imageOf(name, options));
  const variables = runtimeVariables(operator, installation, options);
  const release = options.url ? undefined : releaseOf(operator, imageOf(name, options), variables);
  const workload = usesKnative(options) ? SERVICE : DEPLOYMENT;
  const grants = [
    ...functions.flatMap((fn) => functionGrants(fn, installation, !usesKnative(options))),
    ...(release ? releaseGrants(name, workload, installation) : []),
    ...(usesKnative(options) ? [] : replicaGrants(installation)),
  ];
  const account = headOf(ACCOUNT, name, installation, name);
  account.metadata.annotations = {
    ...settings.accountAnnotations,
    ...memberAnnotations(memberFor(operator, installation, options)),
    ...(release && { [RELEASE_ANNOTATION]: workload.kind }),
  };
  const workloadOf = (current: PodRelease): KubeObject[] =>
    usesKnative(options)
      ? serviceObjects(operator, current, installation)
      : [deploymentOf(operator, current, installation)];
  const eventingOf = (fn: FunctionDefinition): KubeObject[] => [
    ...triggersOf(fn, operator, installation, options),
    ...pingSourcesOf(fn, installation, name, cluster && ALARM_OFF),
  ];
  const crds = functions
    .filter(({ resource }) => resource.own)
    .map((fn) => crdOf(fn, converterOf(name, installation.namespace)));
  return [
    ...crds,
    ...crds.flatMap(({ metadata }) => keepFieldsPolicy(metadata.name)),
    ...(release ? webhooksFrom(release.image) : []),
    account,
    ...rolesOf(name, grants, installation, name),
    ...(release ? workloadOf(release) : [tokenSecret(name, installation)]),
    ...(usesKnative(options) ? functions.flatMap(eventingOf) : []),
  ];
}

function imageOf(operatorName: string, { images, registry, tag = 'latest' }: ManifestOptions): string {
  const image = images?.get(operatorName) ?? (registry && `${registry}/${operatorName}:${tag}`);
  if (!image) throw new UsageError('Give --registry, such as ghcr.io/acme, so that the function has an image.');
  return image;
}

/** Kubernetes fills it in. A function outside the cluster has no kubelet to rotate a token for it. */
function tokenSecret(operatorName: string, installation: Installation): KubeObject {
  const secret = headOf(SECRET, tokenSecretOf(operatorName), installation, operatorName);
  secret.metadata.annotations = { 'kubernetes.io/service-account.name': operatorName };
  return { ...secret, type: 'kubernetes.io/service-account-token' };
}

function cautions(fn: FunctionDefinition, installation: Installation, options: ManifestOptions): string[] {
  const reachesOut = !fn.resource.namespaced || [...fn.owns, ...fn.reads].some((kind) => kind.anywhere);
  const seconds = requestTimeoutSeconds(fn);
  return [
    installation.watchNamespaces &&
      reachesOut &&
      !installation.source &&
      `${fn.name} reaches beyond the watched namespaces. It gets rights there, but only the sweep notices changes there.`,
    usesKnative(options) &&
      fn.settings.timeoutMs > seconds * 1000 &&
      `Knative ends a request after ${seconds} s, which is before the settings.timeout of ${fn.name}.`,
    installation.broker &&
      options.retryAfter &&
      `A Kafka broker ignores Retry-After. Leave out --retry-after if ${installation.broker} is one.`,
  ].filter((warning) => typeof warning === 'string');
}

function refuseClashes(sorted: readonly KubeObject[], functions: readonly FunctionDefinition[]): void {
  const doubled = functions.find(({ name }, index) => functions.findIndex((other) => other.name === name) < index);
  if (doubled) throw new UsageError(`The function ${doubled.name} is needed twice. Give it in one file only.`);
  const refs = sorted.map(refOf);
  const keys = refs.map(objectKey);
  const clash = refs.find((_, index) => keys[index] === keys[index - 1]);
  if (clash) throw new UsageError(`${describe(clash)} is needed twice. Give each function its own name and kind.`);
}
