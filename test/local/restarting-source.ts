// An ApiServerSource as Knative's controller runs it: in a Deployment, which every new namespace rolls if the source
// has a `namespaceSelector`, even an empty one. What changes while it restarts is never announced.

import { ADAPTER_PREFIX } from '../../shared/definition/names.ts';
import { DEPLOYMENT, NAMESPACE } from '../../shared/deploy/installed-kinds.ts';
import { ADAPTER_LABEL } from '../../shared/deploy/shared-objects.ts';
import type { KubeClient } from '../../shared/kube/client.ts';
import type { KubeObject } from '../../shared/kube/objects.ts';
import { follow } from '../../shared/local/follow.ts';
import { selectorText } from '../../shared/local/knative/filters.ts';
import type { RunningSource } from '../../shared/local/knative/knative.ts';
import type { ApiServerSourceSpec } from '../../shared/local/knative/specs.ts';

export async function startRestarting(
  manifest: KubeObject,
  startAdapter: () => Promise<RunningSource>,
  { client, whileDown }: { client: KubeClient; whileDown: () => Promise<unknown> },
): Promise<RunningSource> {
  const stopping = new AbortController();
  let rollouts = 0;
  await client.apply(deploymentOf(manifest, rollouts));
  let adapter: RunningSource | undefined = await startAdapter();
  const restart = async (): Promise<void> => {
    adapter?.stop();
    adapter = undefined;
    await whileDown();
    const next = await startAdapter();
    if (stopping.signal.aborted) return next.stop();
    await client.apply(deploymentOf(manifest, ++rollouts));
    adapter = next;
  };
  const { namespaceSelector } = manifest.spec as ApiServerSourceSpec;
  if (namespaceSelector) {
    const options = { selector: selectorText(namespaceSelector), signal: stopping.signal };
    await follow(client, NAMESPACE, options, ({ type }) => (type === 'ADDED' ? restart() : undefined));
  }
  return {
    stop() {
      stopping.abort();
      adapter?.stop();
    },
    isCaughtUp: async () => (await adapter?.isCaughtUp()) ?? false,
  };
}

/** It has no pods. A change to it stands for the status that a finished rollout writes. */
function deploymentOf({ metadata: { namespace, name } }: KubeObject, rollouts: number): KubeObject {
  const labels = { [ADAPTER_LABEL]: name };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'adapter', image: `adapter:${rollouts}` }] } };
  return {
    ...DEPLOYMENT,
    metadata: { namespace, name: ADAPTER_PREFIX + name, labels },
    spec: { replicas: 0, selector: { matchLabels: labels }, template },
  };
}
