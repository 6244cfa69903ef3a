// The rights of a function and of the sources, derived from what the functions declare.
import { runsPods } from '../apply/workload.ts';
import type { FunctionDefinition, PolicyRule } from '../definition/definition.ts';
import { alarmSourceOf, rolloutStateOf } from '../definition/names.ts';
import { WORKLOADS } from '../definition/release.ts';
import { asFunction, type WatchedFunction } from '../hosts/watcher/watched-function.ts';
import { builtinResource, type ResourceInfo } from '../kube/builtin-kinds.ts';
import { canonicalJson } from '../kube/json.ts';
import { groupOf, type KubeObject, sameKind, type TypeRef } from '../kube/objects.ts';
import { isConfined } from '../reconcile/context/controller.ts';
import { type Installation, labelsOf } from './installation.ts';
import { ACCOUNT, CLUSTER_ROLE, CLUSTER_ROLE_BINDING, CRD, DEPLOYMENT, ROLE, ROLE_BINDING } from './installed-kinds.ts';

export interface Grant {
  rule: PolicyRule;
  /** Left out, the rule holds in the whole cluster. */
  namespaces?: readonly string[];
}

type Kind = TypeRef & ResourceInfo;

const ruleOn = (kind: Kind, verbs: string[], subresource = ''): PolicyRule => ({
  apiGroups: [groupOf(kind)],
  resources: [kind.plural + subresource],
  verbs,
});

const mayHaveStatus = (type: TypeRef): boolean =>
  !builtinResource(type) || !/^(ConfigMap|Secret|ServiceAccount|(Cluster)?Role(Binding)?)$/.test(type.kind);

/** @param watchesItself Whether it does without Knative's sources and alarm. */
export function functionGrants(fn: FunctionDefinition, installation: Installation, watchesItself: boolean): Grant[] {
  const { resource: parent } = fn;
  const home = [installation.namespace];
  const withParents = parent.namespaced ? installation.watchNamespaces : undefined;
  const on = (kind: Kind & { anywhere?: boolean }, verbs: string[], subresource?: string): Grant => ({
    rule: ruleOn(kind, verbs, subresource),
    namespaces: kind.namespaced && !kind.anywhere ? withParents : undefined,
  });
  const leases = { apiGroups: ['coordination.k8s.io'], resources: ['leases'] };
  const alarm = {
    apiGroups: ['sources.knative.dev'],
    resources: ['pingsources'],
    resourceNames: [alarmSourceOf(fn.name)],
    verbs: ['get', 'patch'],
  };
  // An apply names what it creates, so even that right holds for the one object.
  const rolloutState = {
    apiGroups: [''],
    resources: ['configmaps'],
    resourceNames: [rolloutStateOf(fn.name)],
    verbs: ['get', 'create', 'patch'],
  };
  const reading = (isWatched: boolean): string[] => ['get', 'list', ...(watchesItself && isWatched ? ['watch'] : [])];
  return [
    // Even a release that adds no finalizer has to remove one that an earlier release added.
    on(parent, ['get', 'list', 'watch', 'patch']),
    // Some clusters ask for /finalizers before they accept blockOwnerDeletion in an owner reference.
    ...(parent.own ? [on(parent, ['update'], '/status'), on(parent, ['update'], '/finalizers')] : []),
    ...(parent.status === true ? [on(parent, ['patch'], '/status')] : []),
    ...fn.reads.filter((kind) => kind.patch && mayHaveStatus(kind)).map((kind) => on(kind, ['patch'], '/status')),
    ...fn.owns.map((kind) => on(kind, [...reading(true), 'create', 'patch', 'delete'])),
    ...fn.reads.map((kind) =>
      on(kind, [...reading(!!kind.watch), ...(['patch', 'delete'] as const).filter((verb) => kind[verb])]),
    ),
    // To say why a workload is not ready.
    ...(parent.own ? fn.owns.filter(runsPods) : []).map((kind) => ({
      ...on(kind, []),
      rule: { apiGroups: [''], resources: kind.kind === 'Pod' ? ['events'] : ['pods', 'events'], verbs: ['list'] },
    })),
    ...(installation.watchNamespaces ? [] : crdGrants([...fn.owns, ...fn.reads])),
    ...fn.rbac.map((rule) => ({ rule, namespaces: withParents })),
    {
      rule: { apiGroups: [''], resources: ['events'], verbs: ['create'] },
      namespaces: parent.namespaced ? withParents : ['default'],
    },
    ...(watchesItself ? [] : [{ rule: alarm, namespaces: home }]),
    ...(fn.settings.rollout ? [{ rule: rolloutState, namespaces: home }] : []),
    // The witness of an orphaning delete.
    ...(parent.namespaced && fn.owns.some(({ anywhere }) => anywhere)
      ? [{ rule: { ...leases, verbs: ['get', 'create'] }, namespaces: withParents }]
      : []),
    ...(fn.effect || fn.finalize
      ? [{ rule: { ...leases, verbs: ['get', 'list', 'create', 'update', 'delete'] }, namespaces: home }]
      : []),
  ];
}

/** Only its CRD tells a kind that was uninstalled from one that is served in another version. */
function crdGrants(kinds: readonly Kind[]): Grant[] {
  const custom = kinds.filter((kind) => !builtinResource(kind) && groupOf(kind).includes('.'));
  const resourceNames = [...new Set(custom.map((kind) => `${kind.plural}.${groupOf(kind)}`))].sort();
  const rule = { apiGroups: [groupOf(CRD)], resources: ['customresourcedefinitions'], resourceNames, verbs: ['get'] };
  return resourceNames.length > 0 ? [{ rule }] : [];
}

const readGrant = (type: TypeRef, namespace: string, name?: string): Grant => ({
  rule: {
    apiGroups: [groupOf(type)],
    resources: [`${type.kind.toLowerCase()}s`],
    ...(name && { resourceNames: [name] }),
    verbs: ['get'],
  },
  namespaces: [namespace],
});

/** An instance reads from its ServiceAccount and its workload which release is installed. */
export function releaseGrants(name: string, workload: TypeRef, { namespace }: Installation): Grant[] {
  // A ReplicaSet's name is not known ahead.
  const replicaSets = sameKind(workload, DEPLOYMENT)
    ? [readGrant({ ...DEPLOYMENT, kind: 'ReplicaSet' }, namespace)]
    : [];
  return [...[ACCOUNT, workload].map((type) => readGrant(type, namespace, name)), ...replicaSets];
}

/** The replicas of a Deployment split the parents by which of their pods are Ready. */
export const replicaGrants = ({ namespace }: Installation): Grant[] => [
  { rule: { apiGroups: [''], resources: ['pods'], verbs: ['list', 'watch'] }, namespaces: [namespace] },
];

/** The adapter never uses `get`, but Knative's controller does not start it without. */
export const sourceGrants = (
  watches: readonly Kind[],
  { watchNamespaces }: Pick<Installation, 'watchNamespaces'>,
): Grant[] =>
  watches.map((watch) => ({
    rule: ruleOn(watch, ['get', 'list', 'watch']),
    namespaces: watch.namespaced ? watchNamespaces : undefined,
  }));

/** It watches as far as the function reaches, and reads the function's Service to notice another release. */
export const watcherGrants = (
  outlines: readonly WatchedFunction[],
  { namespace, watchNamespaces }: Installation,
): Grant[] =>
  outlines.flatMap((outline) => [
    ...[outline.resource, ...outline.owns, ...outline.reads].map((kind) => ({
      rule: ruleOn(kind, ['get', 'list', 'watch']),
      namespaces:
        kind.namespaced && (kind === outline.resource || isConfined(asFunction(outline), kind))
          ? watchNamespaces
          : undefined,
    })),
    ...(outline.operator ? [readGrant(WORKLOADS.knative, namespace, outline.operator)] : []),
  ]);

export const roleNameOf = (account: string, namespace: string): string => `stillpoint:${namespace}:${account}`;

/** A role and a binding for the cluster, and for each namespace, in which the account is granted something. */
export function rolesOf(
  account: string,
  grants: readonly Grant[],
  installation: Installation,
  operatorName?: string,
): KubeObject[] {
  const places = new Set(grants.flatMap(({ namespaces }) => namespaces ?? ['']));
  return [...places].sort().flatMap((namespace) => {
    const [role, binding] = namespace ? [ROLE, ROLE_BINDING] : [CLUSTER_ROLE, CLUSTER_ROLE_BINDING];
    const name = roleNameOf(account, installation.namespace);
    const metadata = { name, ...(namespace && { namespace }), labels: labelsOf(installation, operatorName) };
    const rules = grants.filter(({ namespaces = [''] }) => namespaces.includes(namespace)).map(({ rule }) => rule);
    return [
      { ...role, metadata, rules: [...new Map(rules.map((rule) => [canonicalJson(rule), rule])).values()] },
      {
        ...binding,
        metadata,
        roleRef: { apiGroup: groupOf(role), kind: role.kind, name },
        subjects: [{ kind: ACCOUNT.kind, name: account, namespace: installation.namespace }],
      },
    ];
  });
}
