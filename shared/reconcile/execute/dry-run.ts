// Asks the API server what applying each child would do. It writes nothing.
import { mayWaitFor } from '../../apply/order.ts';
import { type Change, type Intent, planChange } from '../../apply/plan.ts';
import { CHILD_LABEL } from '../../definition/names.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { ObjectRef } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { withChildId } from '../observe/child.ts';
import type { Observed } from '../observe/observe.ts';
import { managerFor } from '../parent/identity.ts';
import type { PlannedChild } from '../plan/children.ts';
import { despiteStatusWrites } from './journal.ts';

export interface Trial {
  ref: ObjectRef;
  child: PlannedChild;
  intent: Intent;
  /** Left out if the dry run failed with `error`. */
  change?: Change;
  error?: unknown;
  /** Children that are about to be written, and for want of which it may have failed. */
  waitsFor?: Trial[];
}

export async function intentOf({ fn, parent, reader }: Observed, child: PlannedChild): Promise<Intent> {
  const { ref, object, options } = child.desired;
  const live = child.observed && (await reader.get(ref));
  // An object from before the label gets it with its next change, since some controllers pass labels on to pods.
  const hasId = !options.patch && (!live || live.metadata.labels?.[CHILD_LABEL]);
  return {
    desired: hasId ? withChildId(object) : object,
    live,
    manager: managerFor(fn, parent, options.patch),
    recreate: options.recreate,
    partial: options.patch,
    isParent: live?.metadata.uid === parent.metadata.uid,
    isSameDesire: child.isSameDesire,
  };
}

export async function dryRun(client: KubeClient, observed: Observed, batch: readonly PlannedChild[]): Promise<Trial[]> {
  const trials = await inParallel(batch, async (child): Promise<Trial> => {
    const intent = await intentOf(observed, child);
    const trial = { ref: child.desired.ref, child, intent };
    return despiteStatusWrites(client, intent.live, (live) => planChange(client, { ...intent, live })).then(
      (change) => ({ ...trial, change }),
      (error: unknown) => ({ ...trial, error }),
    );
  });
  // A dry run is judged against what is stored: a custom resource against the old CRD, a binding against the old role.
  const pending = trials.filter(({ change }) => change?.action !== 'none');
  return trials.map((trial) => {
    if (trial.change) return trial;
    const waitsFor = pending.filter(({ intent }) => mayWaitFor(trial.intent.desired, trial.error, intent.desired));
    return waitsFor.length > 0 ? { ...trial, waitsFor } : trial;
  });
}
