// A certificate that an installer such as OLM mounts, renews and has the API server trust.
import { readFile } from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createSecureContext } from 'node:tls';
import { messageOf } from '../../kube/errors.ts';
import type { Log } from '../../telemetry/log.ts';
import type { KeyPair } from './issue.ts';

/** The kubelet swaps a link to the whole folder, which a watch on a file would miss. */
const POLL_MS = 2000;

/** Yields each certificate that is to be served from then on. */
export async function* mountedCertificates(folder: string, log: Log, signal: AbortSignal): AsyncGenerator<KeyPair> {
  const read = (name: string): Promise<string> => readFile(path.join(folder, name), 'utf8');
  let serving: string | undefined;
  while (!signal.aborted) {
    try {
      const pair = { cert: await read('tls.crt'), key: await read('tls.key') };
      if (pair.cert !== serving) {
        // It throws if the folder was swapped between the two reads.
        createSecureContext(pair);
        serving = pair.cert;
        yield pair;
      }
    } catch (error) {
      log({ level: 'warn', message: `${folder} holds no certificate with its key: ${messageOf(error)}` });
    }
    await sleep(POLL_MS, undefined, { signal }).catch(() => {});
  }
}
