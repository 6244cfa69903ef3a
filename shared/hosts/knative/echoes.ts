import type { KubeObject } from '../../kube/objects.ts';

const LIFETIME_MS = 60_000;
const CAPACITY = 10_000;

const versionOf = ({ metadata }: KubeObject): string => `${metadata.uid}@${metadata.resourceVersion}`;

/** The versions that this process wrote. It only saves reads: an echo that is not recognised is a silent reconcile. */
export class Echoes {
  readonly #expiries = new Map<string, number>();

  expect(written: KubeObject, now: number): void {
    this.#expiries.set(versionOf(written), now + LIFETIME_MS);
    for (const [version, expiry] of this.#expiries) {
      if (expiry > now && this.#expiries.size <= CAPACITY) break;
      this.#expiries.delete(version);
    }
  }

  /** True once for each write. A second event with that version is a request like any other. */
  take(object: KubeObject, now: number): boolean {
    const expiry = this.#expiries.get(versionOf(object)) ?? 0;
    return this.#expiries.delete(versionOf(object)) && expiry > now;
  }
}
