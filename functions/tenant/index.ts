// A tenant gets namespaces, each with a quota and with its members' right to edit, until its access expires.
import { type Child, defineFunction, type Live, type Parent } from 'stillpoint';
import { quantity } from 'stillpoint/schemas';
import * as z from 'zod';

const RBAC = 'rbac.authorization.k8s.io';
const NAMESPACE = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/;

// Stillpoint refuses a spec with a larger number, so the API server must refuse it first.
const count = z.int().min(Number.MIN_SAFE_INTEGER).max(Number.MAX_SAFE_INTEGER);
const [, quantityText] = quantity.options;
// Any date-time that the API server takes. z.iso.datetime() takes fewer, and an old server would not let those be written.
const time = z.stringFormat('datetime', (text) => !Number.isNaN(Date.parse(text)));

const spec = z.object({
  namespaces: z.array(z.string().max(63)).max(600).meta({ 'x-kubernetes-list-type': 'set' }),
  maxNamespaces: count.min(1).default(10).describe('Namespaces beyond this many are refused.'),
  members: z.array(z.string()).default([]).describe('The users who may edit in each namespace.'),
  quota: z
    .record(z.string(), z.union([count, quantityText]))
    .default({})
    .describe('The limits of each namespace.'),
  expires: time.optional().describe('When the members lose their access. Their data stays.'),
});

const resource = {
  group: 'tenant.stillpoint.dev',
  version: 'v1alpha1',
  kind: 'Tenant',
  scope: 'Cluster',
  // An invalid spec would leave the children as they are, and access with them. So what is stored is taken as it is.
  spec: spec.catch(({ value }) => value as z.output<typeof spec>),
  status: z.object({ access: z.enum(['Granted', 'Expired']) }),
  columns: [{ name: 'Access', jsonPath: '.status.access' }],
} as const;

type Tenant = Parent<typeof resource>;

/** Those who leave go first, in a write that nothing about those who join can get refused. */
function membersFor({ spec }: Tenant, binding: Live<'RoleBinding'> | undefined): string[] {
  const bound = binding?.subjects?.map(({ name }) => name) ?? [];
  const isAnyLeaving = bound.some((name) => !spec.members.includes(name));
  return isAnyLeaving ? spec.members.filter((name) => bound.includes(name)) : spec.members;
}

// Each namespace has its own groups, so that one which is taken or being deleted holds up no other.
function childrenIn(
  namespace: string,
  tenant: Tenant,
  hasAccess: boolean,
  binding: Live<'RoleBinding'> | undefined,
): Child<'Namespace' | 'ResourceQuota' | 'RoleBinding'>[] {
  const metadata = { namespace, name: 'tenant' };
  const stillpoint = { group: namespace };
  const quota: Child<'ResourceQuota'> = {
    apiVersion: 'v1',
    kind: 'ResourceQuota',
    metadata,
    spec: { hard: tenant.spec.quota },
    stillpoint,
  };
  const access: Child<'RoleBinding'> = {
    apiVersion: `${RBAC}/v1`,
    kind: 'RoleBinding',
    metadata,
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'edit' },
    subjects: membersFor(tenant, binding).map((name) => ({ apiGroup: RBAC, kind: 'User', name })),
    // Access begins only under a quota, but ends even while the quota is refused.
    stillpoint: { group: `${namespace}/access`, after: binding ? [] : [quota] },
  };
  return [
    {
      apiVersion: 'v1',
      kind: 'Namespace',
      metadata: { name: namespace },
      stillpoint: { ...stillpoint, readyWhen: ({ status }) => status?.phase === 'Active' },
    },
    quota,
    ...(hasAccess ? [access] : []),
  ];
}

export default defineFunction({
  name: 'tenant',
  resource,
  owns: [
    { apiVersion: 'v1', kind: 'Namespace' },
    { apiVersion: 'v1', kind: 'ResourceQuota' },
    { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'RoleBinding' },
  ],
  rbac: [{ apiGroups: [RBAC], resources: ['clusterroles'], resourceNames: ['edit'], verbs: ['bind'] }],

  /** An audit trail, once for each edit. */
  effect({ parent: { spec }, log, emit }) {
    const message = `Members: ${spec.members.join(', ') || 'none'}. Until: ${spec.expires ?? 'further notice'}.`;
    log(message);
    emit({ reason: 'AccessSet', message });
  },

  async reconcile({ parent, live, now }) {
    const { namespaces, maxNamespaces, expires } = parent.spec;
    const end = expires === undefined ? undefined : new Date(expires);
    // An end that cannot be read has passed.
    const hasAccess = !end || now < end;
    const bindings = new Map((await live('RoleBinding')).map((one) => [one.metadata.namespace, one]));
    const held = new Set((await live('Namespace')).map(({ metadata }) => metadata.name));
    const isTooMany = namespaces.length > maxNamespaces;
    const granted = namespaces.filter((name) => (isTooMany ? held.has(name) : NAMESPACE.test(name)));
    const misnamed = namespaces.find((name) => !NAMESPACE.test(name));
    return {
      children: granted.flatMap((name) => childrenIn(name, parent, hasAccess, bindings.get(name))),
      status: { access: hasAccess ? 'Granted' : 'Expired' },
      stalled: isTooMany
        ? `${namespaces.length} namespaces are more than ${maxNamespaces}. No new one is made.`
        : misnamed !== undefined && `${JSON.stringify(misnamed)} cannot be the name of a namespace.`,
      requeueAt: hasAccess ? end : undefined,
    };
  },
});
