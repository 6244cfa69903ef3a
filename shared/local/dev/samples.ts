import { inWaves } from '../../apply/order.ts';
import { CRD } from '../../deploy/installed-kinds.ts';
import type { Manifest } from '../../files/read-manifests.ts';
import { messageOf, UsageError } from '../../kube/errors.ts';
import { canonicalJson } from '../../kube/json.ts';
import { describe, type ObjectRef, refOf, sameKind } from '../../kube/objects.ts';
import { applyOne, ensureNamespace, placed } from '../apply-all.ts';
import type { Site } from '../sites.ts';

/** Applies each sample once for each content, so that saving a function does not undo what was done with kubectl. */
export class Samples {
  readonly #site: Site;
  readonly #onApplied: (line: string) => void;
  #applied = new Map<string, ObjectRef>();

  constructor(site: Site, onApplied: (line: string) => void) {
    this.#site = site;
    this.#onApplied = onApplied;
  }

  get refs(): ObjectRef[] {
    return [...this.#applied.values()];
  }

  /** These go before the functions, whose sources never watch a kind that arrives late. */
  async applyCrds(samples: readonly Manifest[]): Promise<void> {
    for (const sample of samples) if (sameKind(sample.object, CRD)) await this.#apply(sample);
  }

  async apply(samples: readonly Manifest[]): Promise<void> {
    const current = new Set(samples.map(({ object }) => canonicalJson(object)));
    this.#applied = new Map([...this.#applied].filter(([content]) => current.has(content)));
    for (const sample of inWaves(samples, ({ object }) => object).flat()) await this.#apply(sample);
  }

  async #apply({ object, source }: Manifest): Promise<void> {
    const content = canonicalJson(object);
    if (this.#applied.has(content)) return;
    const { client, embedded, namespace } = this.#site;
    try {
      const sample = await placed(client, object, embedded ? 'default' : namespace);
      if (embedded) await ensureNamespace(client, sample.metadata.namespace);
      this.#applied.set(content, refOf(await applyOne(client, sample)));
      this.#onApplied(`${describe(refOf(sample))} from ${source}`);
    } catch (error) {
      throw new UsageError(`${source}: ${messageOf(error)}`);
    }
  }
}
