// A function makes the ConfigMap of its rollout itself, so that has none of the installation's labels.
import { rolloutStateOf } from '../../definition/names.ts';
import type { KubeClient } from '../../kube/client.ts';
import { hasCode } from '../../kube/errors.ts';
import { kubectl } from '../../kube/kubectl.ts';
import { type LiveObject, refOf } from '../../kube/objects.ts';
import { holdsState, stateIn } from '../../reconcile/rollout/state-store.ts';
import { CONFIG_MAP } from '../installed-kinds.ts';

/**
 * The states to delete with these functions. A paused or halted one is kept, or installing the function again would
 * restart the pods that were held. One that the user may not read is left behind too.
 */
export async function leavingRolloutStates(
  client: KubeClient,
  functionNames: string[],
  namespace: string,
): Promise<{ stale: LiveObject[]; warnings: string[] }> {
  const [stale, warnings]: [LiveObject[], string[]] = [[], []];
  for (const name of functionNames) {
    const live = await client
      .get({ ...CONFIG_MAP, namespace, name: rolloutStateOf(name) })
      .catch((error: unknown) => (hasCode(error, 403) ? undefined : Promise.reject(error)));
    if (!live || !holdsState(live)) continue;
    const { halt, isPaused } = stateIn(live, name) ?? {};
    if (halt || isPaused) {
      const stays = isPaused
        ? 'paused, and stays so for the next install'
        : 'halted, until another release is installed';
      warnings.push(`The rollout of ${name} is ${stays}. To forget it: ${kubectl('delete', refOf(live))}`);
    } else stale.push(live);
  }
  return { stale, warnings };
}
