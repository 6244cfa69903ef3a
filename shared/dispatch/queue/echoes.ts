import { versionKey } from '../../kube/objects.ts';
import type { Premise } from '../../reconcile/observe/premises.ts';
import type { Echo } from '../../reconcile/status/inert-writes.ts';

const LIFETIME_MS = 60_000;
const CAPACITY = 10_000;

/** The versions that this process wrote. It only saves work: an echo that is not recognised is a silent reconcile. */
export class Echoes {
  readonly #expected = new Map<string, { expiry: number; premises: readonly Premise[] }>();

  expect({ written, premises = [] }: Echo, now: number): void {
    this.#expected.set(versionKey(written), { expiry: now + LIFETIME_MS, premises });
    for (const [version, { expiry }] of this.#expected) {
      if (expiry > now && this.#expected.size <= CAPACITY) break;
      this.#expected.delete(version);
    }
  }

  /** Gives an echo's premises, once. A second event with that version is a request like any other. */
  take(version: string, now: number): readonly Premise[] | undefined {
    const echo = this.#expected.get(version);
    this.#expected.delete(version);
    return echo && echo.expiry > now ? echo.premises : undefined;
  }
}
