import type { OperatorDefinition } from '../../definition/operator.ts';
import type { ClusterChoice } from '../../kube/kubeconfig.ts';
import { groupOf } from '../../kube/objects.ts';
import type { EmbeddedCluster } from '../cluster/embedded-cluster.ts';

const quoted = (word: string): string => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** A command to paste into a shell, which lists the functions' parents and the webhooks' kinds. */
export function kubectlLine(
  operators: readonly OperatorDefinition[],
  cluster: EmbeddedCluster | (ClusterChoice & { namespace: string }),
): string {
  const kinds = operators
    .flatMap(({ functions, webhooks }) => [...functions, ...webhooks])
    .map(({ resource }) => [resource.plural, groupOf(resource)].filter(Boolean).join('.'));
  const get = ['get', [...new Set(kinds)].join(',')];
  const words =
    'binaries' in cluster
      ? [cluster.binaries.kubectl ?? 'kubectl', '--kubeconfig', cluster.kubeconfig, ...get, '--all-namespaces']
      : ['kubectl', ...Object.entries(cluster).flatMap(([flag, value]) => (value ? [`--${flag}`, value] : [])), ...get];
  return words.map(quoted).join(' ');
}
