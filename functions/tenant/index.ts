// A tenant gets namespaces, each with a quota and with its members' right to edit, until its access expires.
import { type Child, defineFunction, type Parent } from 'stillpoint';
import { quantity } from 'stillpoint/schemas';
import * as z from 'zod';

const RBAC = 'rbac.authorization.k8s.io';

const resource = {
  group: 'tenant.stillpoint.dev',
  version: 'v1alpha1',
  kind: 'Tenant',
  scope: 'Cluster',
  spec: z.object({
    namespaces: z.array(z.string().max(63)).max(600).meta({ 'x-kubernetes-list-type': 'set' }),
    maxNamespaces: z.int().min(1).default(10).describe('Namespaces beyond this many are refused.'),
    members: z.array(z.string()).default([]).describe('The users who may edit in each namespace.'),
    quota: z.record(z.string(), quantity).default({}).describe('The limits of each namespace.'),
    expires: z.iso.datetime().optional().describe('When the members lose their access. Their data stays.'),
  }),
  status: z.object({ access: z.enum(['Granted', 'Expired']) }),
  columns: [{ name: 'Access', jsonPath: '.status.access' }],
} as const;

type Tenant = Parent<typeof resource>;

// Each namespace has its own groups, so that one which is taken or being deleted holds up no other.
function childrenIn(
  namespace: string,
  { spec }: Tenant,
  hasAccess: boolean,
): Child<'Namespace' | 'ResourceQuota' | 'RoleBinding'>[] {
  const metadata = { namespace, name: 'tenant' };
  const stillpoint = { group: namespace };
  const quota: Child<'ResourceQuota'> = {
    apiVersion: 'v1',
    kind: 'ResourceQuota',
    metadata,
    spec: { hard: spec.quota },
    stillpoint,
  };
  const access: Child<'RoleBinding'> = {
    apiVersion: `${RBAC}/v1`,
    kind: 'RoleBinding',
    metadata,
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'edit' },
    subjects: spec.members.map((name) => ({ apiGroup: RBAC, kind: 'User', name })),
    // A group of its own, so that it is pruned on time even while the quota is refused.
    stillpoint: { group: `${namespace}/access`, after: [quota] },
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
    const hasAccess = !end || now < end;
    const held = new Set((await live('Namespace')).map(({ metadata }) => metadata.name));
    const isTooMany = namespaces.length > maxNamespaces;
    const granted = isTooMany ? namespaces.filter((name) => held.has(name)) : namespaces;
    return {
      children: granted.flatMap((name) => childrenIn(name, parent, hasAccess)),
      status: { access: hasAccess ? 'Granted' : 'Expired' },
      stalled: isTooMany && `${namespaces.length} namespaces are more than ${maxNamespaces}. No new one is made.`,
      requeueAt: end,
    };
  },
});
