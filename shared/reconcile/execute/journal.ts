import { liveDigest } from '../../apply/digest.ts';
import type { ObjectClient } from '../../kube/client.ts';
import { hasCode } from '../../kube/errors.ts';
import { kindKey, type LiveObject, type ObjectRef, objectKey, refOf } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { isInterruption, OutOfTime } from '../context/interruptions.ts';
import type { ChangeSet, Failure, Step } from '../observe/change-set.ts';

/** The group of a child that fails by itself. */
export const ALONE = '';

/**
 * Collects what is done. A conflict over one object costs only that object, and a failure in a group only that group.
 * Any other failure ends the work.
 */
export class Journal {
  readonly steps: Step[] = [];
  readonly waits: string[] = [];
  readonly #groupOf: (ref: ObjectRef) => string | undefined;
  readonly #conflicts = new Map<string, Failure>();
  readonly #failedGroups = new Map<string | undefined, Failure>();
  /** Those that could not be made ours, and into which nothing must be put. */
  readonly #failedNamespaces = new Set<string | undefined>();
  readonly #subjects = new Map<unknown, ObjectRef | undefined>();

  private constructor(groupOf: (ref: ObjectRef) => string | undefined) {
    this.#groupOf = groupOf;
  }

  static async of(
    work: (journal: Journal) => Promise<void>,
    groupOf: (ref: ObjectRef) => string | undefined = () => undefined,
  ): Promise<ChangeSet> {
    const journal = new Journal(groupOf);
    const failure = await work(journal).then(
      () => [...journal.#conflicts.values()][0],
      (error: unknown) => ({ error, ref: journal.#subjects.get(error) }),
    );
    return { steps: journal.steps, waits: journal.waits, failure, failedGroups: [...journal.#failedGroups.values()] };
  }

  isBlocked(ref: ObjectRef): boolean {
    return (
      this.hasConflict(ref) || this.#failedGroups.has(this.#scopeOf(ref)) || this.#failedNamespaces.has(ref.namespace)
    );
  }

  hasConflict(ref: ObjectRef): boolean {
    return this.#conflicts.has(objectKey(ref));
  }

  /** Ends the work, if there has been a conflict. */
  stopAtConflict(): void {
    for (const { error, ref } of this.#conflicts.values()) this.#end(ref, error);
  }

  /** Throws, unless the rest of the work can go on. */
  fail(ref: ObjectRef, error: unknown): undefined {
    if (hasCode(error, 409)) return void this.#conflicts.set(objectKey(ref), { error, ref });
    const group = this.#groupOf(ref);
    if (group === undefined || isInterruption(error) || error instanceof OutOfTime) this.#end(ref, error);
    if (kindKey(ref) === '/Namespace') this.#failedNamespaces.add(ref.name);
    if (!this.#failedGroups.has(this.#scopeOf(ref))) this.#failedGroups.set(this.#scopeOf(ref), { error, ref, group });
  }

  async each<Item extends { ref: ObjectRef }>(
    items: readonly Item[],
    work: (item: Item) => Promise<Step>,
  ): Promise<void> {
    await inParallel(items, async (item) => {
      try {
        if (!this.isBlocked(item.ref)) this.steps.push(await work(item));
      } catch (error) {
        this.fail(item.ref, error);
      }
    });
  }

  #scopeOf(ref: ObjectRef): string | undefined {
    const group = this.#groupOf(ref);
    return group === ALONE ? objectKey(ref) : group;
  }

  #end(ref: ObjectRef | undefined, error: unknown): never {
    this.#subjects.set(error, ref);
    throw error;
  }
}

const ATTEMPTS = 10;

/** A precondition fails when another controller has written the object's status, which is no conflict with our work. */
export async function despiteStatusWrites<Live extends LiveObject | undefined, Value>(
  client: ObjectClient,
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
