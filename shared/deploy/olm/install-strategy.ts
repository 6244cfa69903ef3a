// The pods and their rights, for a namespace that is chosen at installation. OLM makes the ServiceAccounts.
import { type JsonObject, recordsAt, valueAt } from '../../kube/json.ts';
import { type KubeObject, sameKind } from '../../kube/objects.ts';
import { ACCOUNT, CLUSTER_ROLE, DEPLOYMENT, ROLE, ROLE_BINDING } from '../installed-kinds.ts';
import { envValue } from '../operator-pod.ts';
import { roleNameOf } from '../rbac.ts';

export const UNKNOWN_NAMESPACE = 'stillpoint-olm-placeholder';

const accountsIn = (objects: readonly KubeObject[]): string[] =>
  objects.filter((object) => sameKind(object, ACCOUNT)).map(({ metadata }) => metadata.name);

function rulesOf(account: string, objects: readonly KubeObject[], where: 'home' | 'elsewhere'): JsonObject[] {
  return objects
    .filter((object) => sameKind(object, ROLE) || sameKind(object, CLUSTER_ROLE))
    .filter(({ metadata }) => metadata.name === roleNameOf(account, UNKNOWN_NAMESPACE))
    .filter(({ metadata }) => (metadata.namespace === UNKNOWN_NAMESPACE) === (where === 'home'))
    .flatMap((role) => recordsAt(role, ['rules']));
}

export const installStrategyOf = (objects: readonly KubeObject[]): JsonObject => ({
  strategy: 'deployment',
  spec: {
    // Even with no rules, since only an account that is listed gets made.
    clusterPermissions: accountsIn(objects).map((account) => ({
      serviceAccountName: account,
      rules: rulesOf(account, objects, 'elsewhere'),
    })),
    deployments: objects
      .filter((object) => sameKind(object, DEPLOYMENT))
      .map((deployment) => ({ name: deployment.metadata.name, spec: forAnyNamespace(deployment) })),
  },
});

/**
 * For AllNamespaces, OLM would grant a ClusterServiceVersion's `permissions` in the whole cluster, the Leases of nodes
 * and of other controllers included. It leaves a Role in the bundle as it is.
 */
export const homeRoles = (objects: readonly KubeObject[]): KubeObject[] =>
  accountsIn(objects).flatMap((account) => {
    const rules = rulesOf(account, objects, 'home');
    if (rules.length === 0) return [];
    const metadata = { name: `${account}-stillpoint` };
    const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: ROLE.kind, name: metadata.name };
    // A subject without a namespace is in that of its binding.
    const subjects = [{ kind: ACCOUNT.kind, name: account }];
    return [
      { ...ROLE, metadata, rules },
      { ...ROLE_BINDING, metadata, roleRef, subjects },
    ];
  });

function forAnyNamespace(deployment: KubeObject): unknown {
  const spec = structuredClone(deployment.spec);
  const [container = {}] = recordsAt(valueAt(spec, ['template', 'spec']), ['containers']);
  container.env = recordsAt(container, ['env'])
    // Under OLM, a spec can change unseen while no pod answers the webhooks. So the function calls `admit` as well.
    .filter(({ name }) => name !== 'STILLPOINT_ADMISSION')
    .map(({ name, ...given }) => ({
      name,
      ...(given.value === UNKNOWN_NAMESPACE ? envValue({ fieldRef: 'metadata.namespace' }) : given),
    }));
  return spec;
}
