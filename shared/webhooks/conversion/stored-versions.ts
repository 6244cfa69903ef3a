// After a rollback, resources may be stored in a version that this release has never heard of, and cannot convert.
import { setTimeout as sleep } from 'node:timers/promises';
import { CRD, crdNameOf } from '../../definition/crd.ts';
import type { FunctionDefinition } from '../../definition/definition.ts';
import { isConverted, servedVersions } from '../../definition/versions.ts';
import type { KubeClient } from '../../kube/client.ts';
import { messageOf } from '../../kube/errors.ts';
import { valueAt } from '../../kube/json.ts';
import type { Log } from '../../telemetry/log.ts';

const RETRY_MS = 5000;

/** A pod that waits here is not ready, so its Deployment keeps the pod that can convert them. */
export async function untilStoredVersionsAreKnown(
  client: KubeClient,
  functions: readonly FunctionDefinition[],
  log: Log,
  signal: AbortSignal,
): Promise<void> {
  for (const fn of functions.filter(isConverted)) {
    while (!signal.aborted) {
      const message = await whyUnfit(client, fn).catch(messageOf);
      if (!message) break;
      log({ level: 'warn', message });
      await sleep(RETRY_MS, undefined, { signal }).catch(() => {});
    }
  }
}

async function whyUnfit(client: KubeClient, { resource }: FunctionDefinition): Promise<string | undefined> {
  const name = crdNameOf(resource);
  const stored = (valueAt(await client.get({ ...CRD, name }), ['status', 'storedVersions']) ?? []) as string[];
  const unknown = stored.find((version) => !(resource.own && servedVersions(resource).includes(version)));
  return (
    unknown &&
    `${name} may have resources stored as ${unknown}, which this release cannot convert, so this pod stays unready. ` +
      `Install a release that has ${unknown}, with this one's version as the stored one, and run \`stillpoint migrate\` first.`
  );
}
