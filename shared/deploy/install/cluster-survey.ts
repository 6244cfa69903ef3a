// What a cluster has: the kinds that it serves, and what an installation has put there.
import type { OperatorDefinition } from '../../definition/operator.ts';
import type { KubeClient } from '../../kube/client.ts';
import { apiRoot } from '../../kube/discovery.ts';
import { hasCode, UsageError } from '../../kube/errors.ts';
import { recordsAt, valueAt } from '../../kube/json.ts';
import { toSelector } from '../../kube/labels.ts';
import { controllerOf, describe, groupOf, type LiveObject, type ObjectRef, type TypeRef } from '../../kube/objects.ts';
import { MUTATING, VALIDATING } from '../../webhooks/configuration.ts';
import { type Installation, identityOf } from '../installation.ts';
import * as kinds from '../installed-kinds.ts';
import {
  checkBroker,
  EVENTING_FEATURES,
  FEATURES,
  neededEventingFeatures,
  neededFeatures,
} from '../knative-features.ts';
import { type ManifestOptions, usesServing } from '../manifests.ts';
import { type Member, recordedMember, usesKnative } from '../member.ts';
import { webhooksServedBy } from '../webhook-objects.ts';

export interface ClusterSurvey {
  objects: LiveObject[];
  members: Member[];
  /** Kinds that the user may not list, and that not every installation has. */
  hidden: string[];
}

/** The plural of each served kind, by `servedKey`. */
export type Served = ReadonlyMap<string, string>;

export const servedKey = ({ apiVersion, kind }: TypeRef): string => `${apiVersion}/${kind}`;

/** Asks about built-in kinds too, which the client takes for granted and an old cluster may lack. */
export async function servedKinds(client: KubeClient, types: readonly TypeRef[]): Promise<Served> {
  const versions = [...new Set(types.map(({ apiVersion }) => apiVersion))];
  const entries = versions.map(async (apiVersion) => {
    const list = await client.request({ method: 'GET', path: apiRoot(apiVersion) }).catch((error: unknown) => {
      if (!hasCode(error, 404)) throw error;
    });
    return recordsAt(list, ['resources'])
      .filter(({ name }) => !String(name).includes('/'))
      .map(({ name, kind }): [string, string] => [servedKey({ apiVersion, kind: String(kind) }), String(name)]);
  });
  return new Map((await Promise.all(entries)).flat());
}

export async function requireKnative(client: KubeClient, { serving }: { serving: boolean }): Promise<void> {
  const needed = kinds.INSTALL_ORDER.filter(
    (kind) => kinds.isKnative(kind) && kind !== kinds.CONTAINER_SOURCE && (serving || kind !== kinds.SERVICE),
  );
  const served = await servedKinds(client, needed);
  const missing = needed.filter((kind) => !served.has(servedKey(kind)));
  if (missing.length === 0) return;
  const parts = new Set(missing.map((kind) => (kind === kinds.SERVICE ? 'Knative Serving' : 'Knative Eventing')));
  throw new UsageError(
    `The cluster at ${client.connection.server.origin} lacks ${[...parts].sort().join(' and ')}: it does not serve ` +
      `${missing.map((type) => `${type.kind}.${groupOf(type)}`).join(', ')}. ` +
      'Use --target kubernetes, which needs no Knative, or see https://knative.dev/docs/install/.',
  );
}

/** Returns warnings if Knative's configuration cannot be read: it may be elsewhere, or not the user's to see. */
export async function requireFeatures(
  client: KubeClient,
  operators: readonly OperatorDefinition[],
  options: ManifestOptions,
): Promise<string[]> {
  const read = (ref: ObjectRef): Promise<LiveObject | undefined> =>
    client.get(ref).catch((error: unknown) => (hasCode(error, 403) ? undefined : Promise.reject(error)));
  const { namespace, broker: name } = options;
  const [serving, eventing, broker] = await Promise.all([
    read(FEATURES),
    read(EVENTING_FEATURES),
    name ? read({ ...kinds.BROKER, namespace, name }) : undefined,
  ]);
  const lacking = (features: LiveObject | undefined, needed: [string, string][]): string[] => {
    const isOn = (feature: string): boolean =>
      /^(enabled|allowed)$/i.test(String(valueAt(features, ['data', feature])));
    const sentences = needed.filter(([feature]) => !isOn(feature)).map(([, sentence]) => sentence);
    if (features && sentences.length > 0) throw new UsageError(sentences.join('\n'));
    return sentences;
  };
  // It is on unless someone has switched it off.
  if (/^disabled$/i.test(String(valueAt(eventing, ['data', 'delivery-timeout'])))) {
    throw new UsageError(
      `Triggers need Knative's feature delivery-timeout. Enable it in ${describe(EVENTING_FEATURES)}.`,
    );
  }
  return [
    ...lacking(serving, usesServing(options) ? operators.flatMap((operator) => [...neededFeatures(operator)]) : []),
    ...lacking(eventing, [...neededEventingFeatures(options)]),
    ...(broker ? checkBroker(broker, options) : []),
  ];
}

export async function survey(client: KubeClient, installation: Installation): Promise<ClusterSurvey> {
  const { namespace: home } = installation;
  const selector = toSelector(identityOf(installation));
  const hidden: string[] = [];
  const list = (type: TypeRef, namespace?: string): Promise<LiveObject[]> => client.list(type, { namespace, selector });
  const listIfAllowed = (type: TypeRef, namespace?: string): Promise<LiveObject[] | undefined> =>
    list(type, namespace).catch((error: unknown) => {
      if (!hasCode(error, 403)) throw error;
      hidden.push(type.kind);
      return undefined;
    });
  const listEverywhere = async (type: TypeRef): Promise<LiveObject[]> => {
    const all = await listIfAllowed(type);
    if (all) return all;
    const watched = membersOf(await list(kinds.ACCOUNT, home)).flatMap((member) => member.watchNamespaces ?? []);
    return (await Promise.all([...new Set([home, ...watched])].map((namespace) => list(type, namespace)))).flat();
  };

  const knative = kinds.INSTALL_ORDER.filter(kinds.isKnative);
  const served = await servedKinds(client, [...knative, kinds.POLICY]);
  const found = await Promise.all([
    ...[...knative.filter((type) => served.has(servedKey(type))), kinds.DEPLOYMENT].map((type) =>
      listIfAllowed(type, home),
    ),
    ...[kinds.ROLE, kinds.ROLE_BINDING].map(listEverywhere),
    ...[kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING, kinds.SECRET].map((type) => listIfAllowed(type, home)),
  ]);
  // Accounts are written first and read last, so an object that a concurrent deploy made never lacks its member.
  const accounts = await list(kinds.ACCOUNT, home);
  const members = membersOf(accounts);
  // An installation takes no rights on the kinds that only webhooks or the built-in source need, unless it has those.
  const policies = served.has(servedKey(kinds.POLICY)) ? [kinds.POLICY, kinds.POLICY_BINDING] : [];
  const hasWebhooks = accounts.some(webhooksServedBy);
  const optionalKinds = [
    ...(hasWebhooks || members.some(({ source }) => source) ? [kinds.CLUSTER_IP_SERVICE] : []),
    ...(hasWebhooks ? [kinds.DISRUPTION_BUDGET, MUTATING, VALIDATING, ...policies] : []),
  ];
  const optional = await Promise.all(optionalKinds.map((type) => list(type, home)));
  // Knative copies labels to some of the objects that it makes for ours.
  const objects = [...found, ...optional, accounts]
    .flatMap((each) => each ?? [])
    .filter((object) => !controllerOf(object));
  // Rights on a target's kinds matter only once something is installed on it. Its workload would be left running.
  const isUnseen = ({ kind }: TypeRef): boolean => hidden.includes(kind);
  const kindsOf = (member: Member): TypeRef[] =>
    usesKnative(member)
      ? knative.filter((type) => member.watcher || type !== kinds.CONTAINER_SOURCE)
      : [kinds.DEPLOYMENT];
  const unseen = members.flatMap(kindsOf).find(isUnseen);
  if (unseen) throw new UsageError(`You may not list ${unseen.kind}.${groupOf(unseen)} in ${home}, which this takes.`);
  const isOfTarget = (name: string): boolean => [...knative, kinds.DEPLOYMENT].some(({ kind }) => kind === name);
  return { objects, members, hidden: hidden.filter((name) => !isOfTarget(name)).sort() };
}

const membersOf = (accounts: LiveObject[]): Member[] => accounts.flatMap((account) => recordedMember(account) ?? []);
