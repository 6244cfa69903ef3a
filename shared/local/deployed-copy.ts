// Two versions of a function over one parent undo each other's changes, and prune each other's children.
import type { OperatorDefinition } from '../definition/operator.ts';
import { SERVES_LABEL } from '../deploy/installation.ts';
import { DEPLOYMENT, SERVICE } from '../deploy/installed-kinds.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasCode, UsageError, unlessKindIsMissing } from '../kube/errors.ts';
import { recordsAt, valueAt } from '../kube/json.ts';
import { toSelector } from '../kube/labels.ts';
import { describe, type LiveObject, refOf } from '../kube/objects.ts';

/** One that the user may not list goes unnoticed. */
export async function refuseDeployedCopy(
  client: KubeClient,
  { name, functions }: OperatorDefinition,
  namespace: string,
): Promise<void> {
  const selector = toSelector({ [SERVES_LABEL]: name });
  const unlessUnknown = (error: unknown): undefined => (hasCode(error, 403) ? undefined : unlessKindIsMissing(error));
  const lists = await Promise.all(
    [SERVICE, DEPLOYMENT].map((type) => client.list(type, { selector }).catch(unlessUnknown)),
  );
  const isClusterWide = functions.some(({ resource }) => !resource.namespaced);
  const copy = lists
    .flatMap((workloads) => workloads ?? [])
    .find(
      (workload) => valueAt(workload, ['spec', 'replicas']) !== 0 && (isClusterWide || watches(workload, namespace)),
    );
  if (!copy) return;
  throw new UsageError(
    `${describe(refOf(copy))} runs ${name} for the same parents, and the two would undo each other's changes. ` +
      'Leave out --context to use the embedded cluster, or choose with -n a namespace that it does not watch.',
  );
}

function watches(workload: LiveObject, namespace: string): boolean {
  const variables = recordsAt(workload, ['spec', 'template', 'spec', 'containers', 0, 'env']);
  const watched = variables.find(({ name }) => name === 'STILLPOINT_WATCH_NAMESPACES')?.value;
  return (
    !watched ||
    String(watched)
      .split(/[\s,]+/)
      .includes(namespace)
  );
}
