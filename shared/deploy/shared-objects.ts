// What the functions of an installation share: the Broker, and the sources of changes with their account.
import type { KubeObject, TypeRef } from '../kube/objects.ts';
import { headOf, type Installation } from './installation.ts';
import { ACCOUNT, API_SERVER_SOURCE, BROKER, CONTAINER_SOURCE, DEPLOYMENT } from './installed-kinds.ts';
import { type Grant, rolesOf, sourceGrants, watcherGrants } from './rbac.ts';
import { INSTALLATION_EXTENSION, sinkOf, watcherOf } from './sources.ts';
import { type WatcherNeeds, watcherService, watcherTemplate } from './watcher-pod.ts';
import { fewestWatches, type Mode, selectorOf, type Watch } from './watches.ts';

/** Knative puts it on an adapter's Deployment, with the name of the source. */
export const ADAPTER_LABEL = 'eventing.knative.dev/sourceName';

const SOURCE_SUFFIX: Record<Mode, string> = { Resource: 'resources', Reference: 'references' };

/** What an installation's functions need of its sources. */
export interface Needs {
  functionNames: readonly string[];
  /** Of the ApiServerSources. */
  watches: readonly Watch[];
  watcher?: WatcherNeeds;
}

/** The objects that an installation's functions share. */
export function sharedObjects(
  { functionNames, watches: wanted, watcher }: Needs,
  installation: Installation,
): KubeObject[] {
  const watches = fewestWatches(wanted);
  const account = `${installation.name}-sources`;
  const source = (type: TypeRef, name: string, spec: object): KubeObject => ({
    ...headOf(type, name, installation),
    spec: {
      ...spec,
      ...(installation.broker && { ceOverrides: { extensions: { [INSTALLATION_EXTENSION]: installation.name } } }),
      sink: sinkOf(installation),
    },
  });
  const { adapters, grants } = adaptersOf(watches, functionNames, installation);
  return [
    ...(installation.broker ? [] : [ownBroker(installation)]),
    headOf(ACCOUNT, account, installation),
    ...rolesOf(account, [...grants, ...watcherGrants(watcher?.outlines ?? [], installation)], installation),
    ...adapters.map(({ suffix, mode, ...spec }) =>
      source(API_SERVER_SOURCE, `${installation.name}-${suffix}`, { mode, serviceAccountName: account, ...spec }),
    ),
    ...(watcher
      ? [
          source(CONTAINER_SOURCE, watcherOf(installation), {
            template: watcherTemplate(watcher, account, installation),
          }),
        ]
      : []),
    ...(installation.source ? [watcherService(installation)] : []),
  ];
}

interface Adapter {
  suffix: string;
  mode: Mode;
  resources: object[];
}

/**
 * An adapter loses events when it restarts, as each new namespace makes it do. So one of them also watches the
 * adapters' Deployments, and a function that hears of those sweeps.
 */
function adaptersOf(
  watches: readonly Watch[],
  functionNames: readonly string[],
  installation: Installation,
): { adapters: Adapter[]; grants: Grant[] } {
  const { name, namespace, watchNamespaces } = installation;
  const [first, ...others] = (['Resource', 'Reference'] as const)
    .map((mode) => ({
      suffix: SOURCE_SUFFIX[mode],
      mode,
      ...namespaceSelection(installation),
      resources: watches.filter((each) => each.mode === mode).map((each) => resourceEntry(each, functionNames)),
    }))
    .filter(({ resources }) => resources.length > 0);
  if (!first) return { adapters: [], grants: [] };
  const values = Object.values(SOURCE_SUFFIX).map((suffix) => `${name}-${suffix}`);
  const restarts = { ...DEPLOYMENT, selector: { matchExpressions: [{ key: ADAPTER_LABEL, operator: 'In', values }] } };
  // To add a namespace to a source would take rights there on all its kinds, Secrets among them.
  const isHomeWatched = installation.isHomeWatched ?? watchNamespaces?.includes(namespace) ?? true;
  return {
    adapters: isHomeWatched
      ? [{ ...first, resources: [...first.resources, restarts] }, ...others]
      : [first, ...others, { suffix: 'restarts', mode: 'Reference', resources: [restarts] }],
    grants: [
      ...sourceGrants(watches, installation),
      ...sourceGrants(
        [{ ...DEPLOYMENT, plural: 'deployments', namespaced: true }],
        isHomeWatched ? installation : { watchNamespaces: [namespace] },
      ),
    ],
  };
}

function ownBroker(installation: Installation): KubeObject {
  const broker = headOf(BROKER, installation.name, installation);
  broker.metadata.annotations = {
    'eventing.knative.dev/broker.class': 'MTChannelBasedBroker',
    // Otherwise a source waits for each delivery, and one slow parent holds back every other of its kind.
    'messaging.knative.dev/async-handler': 'true',
  };
  return broker;
}

function resourceEntry(watch: Watch, functionNames: readonly string[]): object {
  const selector = selectorOf(watch, functionNames);
  return { apiVersion: watch.apiVersion, kind: watch.kind, ...(selector && { selector }) };
}

/** No selector means the source's own namespace, and an empty one means all. */
function namespaceSelection({ namespace, watchNamespaces: values }: Installation): object {
  if (!values) return { namespaceSelector: {} };
  if (values.length === 1 && values[0] === namespace) return {};
  return { namespaceSelector: { matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'In', values }] } };
}
