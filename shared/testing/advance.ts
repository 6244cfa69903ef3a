import type { KubeClient } from '../kube/client.ts';
import { unlessKindIsMissing } from '../kube/errors.ts';
import type { LocalRuntime } from '../local/runtime.ts';
import { dueOf } from '../reconcile/parent/ledger.ts';
import { ledgerOf } from '../reconcile/parent/parent-kind.ts';
import { type SettleOptions, settle } from './settle.ts';

// A day of a function that polls would otherwise take an hour.
const MAX_STOPS = 100;

export async function advance(
  runtime: LocalRuntime,
  client: KubeClient,
  ms: number,
  options?: SettleOptions,
): Promise<void> {
  const { clock } = runtime;
  await settle(runtime, client, options);
  const end = clock.now() + ms;
  for (let stop = 1, time = 0; time < end; stop++) {
    time = stop < MAX_STOPS ? Math.min(await nextDue(runtime, client), end) : end;
    clock.forwardTo(time);
    // The alarm goes by the real time, and the sweep finds what is due.
    await runtime.sweep();
    await settle(runtime, client, options);
  }
}

async function nextDue({ functions }: LocalRuntime, client: KubeClient): Promise<number> {
  let earliest = Infinity;
  for (const fn of functions) {
    const parents = await client.list(fn.resource).catch(unlessKindIsMissing);
    for (const parent of parents ?? []) earliest = Math.min(earliest, dueOf(ledgerOf(fn, parent)));
  }
  return earliest;
}
