import { liveDigest } from '../../apply/digest.ts';
import type { KubeClient } from '../../kube/client.ts';
import { hasCode } from '../../kube/errors.ts';
import { type LiveObject, type ObjectRef, objectKey, refOf } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { isConflict } from '../context/interruptions.ts';
import type { ChangeSet, Step } from '../observe/change-set.ts';

/** Collects what is done. A conflict costs only the object that it is about, and any other failure ends the work. */
export class Journal {
  readonly steps: Step[] = [];
  readonly #conflicts = new Map<string, NonNullable<ChangeSet['failure']>>();
  readonly #subjects = new Map<unknown, ObjectRef | undefined>();

  static async of(work: (journal: Journal) => Promise<void>): Promise<ChangeSet> {
    const journal = new Journal();
    const { steps } = journal;
    try {
      await work(journal);
      return { steps, failure: [...journal.#conflicts.values()][0] };
    } catch (error) {
      return { steps, failure: { error, ref: journal.#subjects.get(error) } };
    }
  }

  hasConflict(ref: ObjectRef): boolean {
    return this.#conflicts.has(objectKey(ref));
  }

  /** Ends the work for the conflicts so far. */
  stop(): never {
    const [{ error, ref } = {}] = this.#conflicts.values();
    this.#subjects.set(error, ref);
    throw error;
  }

  /** Notes a conflict, and throws anything else. */
  fail(ref: ObjectRef, error: unknown): undefined {
    if (isConflict(error)) return void this.#conflicts.set(objectKey(ref), { error, ref });
    this.#subjects.set(error, ref);
    throw error;
  }

  async each<Item extends { ref: ObjectRef }>(
    items: readonly Item[],
    work: (item: Item) => Promise<Step>,
  ): Promise<void> {
    await inParallel(items, (item) =>
      work(item).then(
        (step) => void this.steps.push(step),
        (error: unknown) => this.fail(item.ref, error),
      ),
    );
  }
}

const ATTEMPTS = 10;

/** A precondition fails when another controller has written the object's status, which is no conflict with our work. */
export async function despiteStatusWrites<Live extends LiveObject | undefined, Value>(
  client: KubeClient,
  read: Live,
  work: (live: Live) => Promise<Value>,
): Promise<Value> {
  for (let live = read, attempt = 1; ; attempt++) {
    try {
      return await work(live);
    } catch (error) {
      const current = live && hasCode(error, 409) && attempt < ATTEMPTS && (await client.get(refOf(live)));
      if (!live || !current || current.metadata.deletionTimestamp || liveDigest(current) !== liveDigest(live))
        throw error;
      live = current as Live;
    }
  }
}
