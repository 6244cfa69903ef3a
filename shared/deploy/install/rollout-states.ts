// A function makes the ConfigMap of its rollout itself, so that has none of the installation's labels.
import { rolloutStateOf } from '../../definition/names.ts';
import type { KubeClient } from '../../kube/client.ts';
import { hasCode } from '../../kube/errors.ts';
import type { LiveObject } from '../../kube/objects.ts';
import { holdsState } from '../../reconcile/rollout/state-store.ts';
import { CONFIG_MAP } from '../installed-kinds.ts';

/** One that the user may not read is left behind. */
export async function rolloutStatesOf(
  client: KubeClient,
  functionNames: string[],
  namespace: string,
): Promise<LiveObject[]> {
  const found = functionNames.map((name) =>
    client
      .get({ ...CONFIG_MAP, namespace, name: rolloutStateOf(name) })
      .catch((error: unknown) => (hasCode(error, 403) ? undefined : Promise.reject(error))),
  );
  return (await Promise.all(found)).flatMap((live) => (live && holdsState(live) ? live : []));
}
