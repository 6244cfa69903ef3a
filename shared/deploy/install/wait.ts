import { setTimeout as sleep } from 'node:timers/promises';
import { type Readiness, readinessOf } from '../../apply/readiness.ts';
import type { KubeClient } from '../../kube/client.ts';
import { KubeError, UsageError } from '../../kube/errors.ts';
import { valueAt } from '../../kube/json.ts';
import { conditionOf, describe, type KubeObject, type ObjectRef } from '../../kube/objects.ts';
import { isKnative } from '../installed-kinds.ts';

export interface WaitOptions {
  timeoutMs: number;
  onProgress(line: string): void;
}

const POLL_MS = 500;
/** What is ready this soon is not worth a line. */
const QUIET_MS = 1500;

/** An object that is waited for, and how it fares. */
export interface State extends Readiness {
  ref: ObjectRef;
}

export const waitUntilReady = (client: KubeClient, refs: readonly ObjectRef[], options: WaitOptions): Promise<void> =>
  waitFor(() => Promise.all(refs.map(async (ref) => ({ ref, ...(await look(client, ref)) }))), options);

/** Says what each object waits for, whenever that changes. */
export async function waitFor(lookAtAll: () => Promise<State[]>, options: WaitOptions): Promise<void> {
  const start = performance.now();
  const said = new Set<string>();
  for (;;) {
    const states = await lookAtAll();
    const pending = states.filter(({ state }) => state !== 'ready');
    if (pending.length === 0) return;
    const lines = pending.map(({ ref, message }) => `${describe(ref)} ${message}`);
    const failure = lines.find((_, index) => pending[index]?.state === 'failed');
    if (failure) throw new UsageError(failure);
    const elapsed = performance.now() - start;
    if (elapsed > options.timeoutMs) {
      const heading = `Not ready after ${options.timeoutMs / 1000} s. What was applied stays; run this again to go on.`;
      throw new UsageError([heading, ...lines].join('\n  '));
    }
    for (const line of elapsed > QUIET_MS ? lines : []) {
      if (!said.has(line)) options.onProgress(`waiting: ${line}`);
      said.add(line);
    }
    await sleep(POLL_MS);
  }
}

async function look(client: KubeClient, ref: ObjectRef): Promise<Readiness> {
  try {
    const live = await client.get(ref);
    if (!live) return { state: 'failed', message: 'does not exist' };
    return failedRevision(live) ?? readinessOf(live, isKnative(ref) ? 'Ready' : undefined);
  } catch (error) {
    if (error instanceof KubeError && error.transient)
      return { state: 'progressing', message: `is unknown. ${error.message}` };
    throw error;
  }
}

/** Ready is False for a while on the way up. Only a failed revision, such as one without its image, is final. */
function failedRevision(live: KubeObject): Readiness | undefined {
  const condition = conditionOf(live, 'ConfigurationsReady');
  const isCurrent = valueAt(live, ['status', 'observedGeneration']) === live.metadata.generation;
  if (!isCurrent || condition?.status !== 'False') return undefined;
  return { state: 'failed', message: `cannot start: ${condition.message ?? condition.reason}` };
}
