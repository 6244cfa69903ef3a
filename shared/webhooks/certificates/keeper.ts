// Keeps a pod's certificate current and trusted, for as long as the pod runs.
import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeClient } from '../../kube/client.ts';
import { hasCode, messageOf } from '../../kube/errors.ts';
import type { ObjectRef } from '../../kube/objects.ts';
import { reflect } from '../../kube/reflector.ts';
import type { Log } from '../../telemetry/log.ts';
import type { ServiceRef } from '../configuration.ts';
import type { KeyPair } from './issue.ts';
import { publish } from './publish.ts';
import { caBundleOf, renewalTime } from './renewal.ts';
import { currentCredentials, hostOf, secretRefOf } from './secret.ts';

export interface KeeperOptions {
  client: KubeClient;
  service: ServiceRef;
  /** The webhook configurations and CRDs that may call the Service. */
  callers: readonly ObjectRef[];
  log: Log;
  signal: AbortSignal;
}

/** For every API server to take in a new caBundle. */
const SPREADING_MS = 5000;
const RETRY_MS = 2000;
const LONGEST_WAIT_MS = 3_600_000;

/** Yields each certificate that is to be served from then on. */
export async function* certificates(options: KeeperOptions): AsyncGenerator<KeyPair> {
  const { client, service, callers, log, signal } = options;
  const warn = (error: unknown): void => log({ level: 'warn', message: messageOf(error) });
  let changed = new AbortController();
  const wake = (): void => changed.abort();
  signal.addEventListener('abort', wake);
  for (const { name, namespace, ...type } of [secretRefOf(service), ...callers]) {
    const scope = { name, namespace, metadataOnly: true, signal };
    void reflect(client, type, scope, { onListStart() {}, onObject: wake, onSynced: wake, onError: warn });
  }

  let serving: string | undefined;
  let trusted: { cert: string; from: number } | undefined;
  while (!signal.aborted) {
    changed = new AbortController();
    let waitMs = RETRY_MS;
    try {
      const current = await currentCredentials(client, service, serving, warn);
      const results = await Promise.allSettled(
        callers.map((ref) => publish(client, ref, service, caBundleOf(current))),
      );
      const failure = results.find((result) => result.status === 'rejected');
      if (!failure && trusted?.cert !== current.cert)
        trusted = { cert: current.cert, from: performance.now() + SPREADING_MS };
      const hasSpread = trusted?.cert === current.cert && trusted.from <= performance.now();
      // Only a certificate that is still in the bundle is worth keeping meanwhile.
      if (serving !== current.cert && (hasSpread || !serving || serving !== current.previous)) {
        serving = current.cert;
        yield current;
      }
      if (failure) throw failure.reason;
      const now = client.serverTime();
      if (serving === current.cert)
        waitMs = Math.min(renewalTime(current, hostOf(service), now) - now, LONGEST_WAIT_MS);
    } catch (error) {
      // Another pod was quicker.
      if (!hasCode(error, 409)) warn(error);
    }
    await sleep(Math.max(waitMs, RETRY_MS), undefined, { signal: changed.signal }).catch(() => {});
  }
}
