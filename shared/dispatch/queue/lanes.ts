// Whose turn it is.

/**
 * - `edit`: someone has changed the parent itself.
 * - `change`: its status, a child, or something that it read has changed.
 * - `timer`: a wait or a retry is due.
 * - `backlog`: a sweep has found it, or it is one of many that read the same object.
 */
export type Lane = 'edit' | 'change' | 'timer' | 'backlog';

/** So while all lanes are full, edits get three turns in four, and each other lane one in twelve. */
export const EDITS_IN_A_ROW = 3;

/** Edits go first, and the other lanes take turns. Within a lane the namespaces take turns, each in order of arrival. */
export class Lanes {
  readonly #lines: Record<Lane, Map<string, Set<string>>> = {
    edit: new Map(),
    change: new Map(),
    timer: new Map(),
    backlog: new Map(),
  };
  /** The one that has waited longest is first. */
  readonly #rotation = new Set<Lane>(['change', 'timer', 'backlog']);
  #editsInARow = 0;

  /** A key may stand in several lanes, and goes at the first of its turns. */
  add(lane: Lane, namespace: string, key: string): void {
    const line = this.#lines[lane];
    line.set(namespace, (line.get(namespace) ?? new Set<string>()).add(key));
  }

  take(): string | undefined {
    const order: Lane[] =
      this.#editsInARow < EDITS_IN_A_ROW ? ['edit', ...this.#rotation] : [...this.#rotation, 'edit'];
    for (const lane of order) {
      const [first] = this.#lines[lane];
      const [key] = first?.[1] ?? [];
      if (!first || key === undefined) continue;
      this.#sendToBack(lane, ...first);
      this.#remove(first[0], key);
      return key;
    }
    return undefined;
  }

  #sendToBack(lane: Lane, namespace: string, keys: Set<string>): void {
    this.#editsInARow = lane === 'edit' ? this.#editsInARow + 1 : 0;
    if (this.#rotation.delete(lane)) this.#rotation.add(lane);
    this.#lines[lane].delete(namespace);
    this.#lines[lane].set(namespace, keys);
  }

  #remove(namespace: string, key: string): void {
    for (const line of Object.values(this.#lines)) {
      const keys = line.get(namespace);
      if (keys?.delete(key) && keys.size === 0) line.delete(namespace);
    }
  }
}
