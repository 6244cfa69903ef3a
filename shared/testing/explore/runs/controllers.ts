// What Kubernetes' own controllers would do with the objects of one run.
import { digest } from '../../../apply/digest.ts';
import { podSpecOf } from '../../../apply/pod-template.ts';
import { NAMESPACE } from '../../../deploy/installed-kinds.ts';
import { type JsonObject, valueAt } from '../../../kube/json.ts';
import { type LiveObject, objectKey, refOf, sameKind } from '../../../kube/objects.ts';
import { markReady, SIMULATED_KINDS } from '../../../local/simulate.ts';
import { type Inventory, isLock } from './inventory.ts';

const NO_REPLICAS = { readyReplicas: 0, availableReplicas: 0, conditions: null };
const FAILING_STATUS: Record<string, JsonObject> = {
  Deployment: NO_REPLICAS,
  StatefulSet: NO_REPLICAS,
  DaemonSet: { numberReady: 0, numberAvailable: 0 },
};

export class Controllers {
  readonly #inventory: Inventory;
  /** Whether the pods of each spec of each workload come up. That never changes, so only another spec mends one. */
  readonly #comesUp = new Map<string, boolean>();
  /** The version of each object that was last given a status. */
  readonly #reported = new Map<string, string>();

  constructor(inventory: Inventory) {
    this.#inventory = inventory;
  }

  /** @param isBad A spec that is first seen now never comes up. */
  async run(isBad: boolean): Promise<void> {
    await Promise.all(this.#inventory.live.map((live) => this.#collect(live)));
    await Promise.all(this.#inventory.live.map((live) => this.#report(live, isBad)));
  }

  async expireLocks(): Promise<void> {
    await Promise.all(this.#inventory.live.filter(isLock).map((lock) => this.#inventory.admin.delete(lock)));
  }

  /** Whatever holds it. */
  async remove(live: LiveObject): Promise<void> {
    const { admin } = this.#inventory;
    const isHeld = live.metadata.finalizers?.length;
    const free = isHeld ? await admin.patch(refOf(live), { metadata: { finalizers: null } }) : live;
    if (!free.metadata.deletionTimestamp) await admin.delete(free);
    const lingering = this.#inventory.get(refOf(live));
    if (lingering) await this.#collect(lingering);
  }

  async #collect(live: LiveObject): Promise<void> {
    const { admin, goneUids } = this.#inventory;
    const { ownerReferences = [], deletionTimestamp, finalizers = [] } = live.metadata;
    if (!deletionTimestamp) {
      if (ownerReferences.length > 0 && ownerReferences.every(({ uid }) => goneUids.has(uid))) await admin.delete(live);
    } else if (finalizers.includes('orphan')) {
      await admin.patch(refOf(live), { metadata: { finalizers: finalizers.filter((name) => name !== 'orphan') } });
    } else if (sameKind(live, NAMESPACE)) {
      await admin.replace({ ...live, spec: { finalizers: [] } }, { subresource: 'finalize' });
    }
  }

  async #report(live: LiveObject, isBad: boolean): Promise<void> {
    if (!SIMULATED_KINDS.some((type) => sameKind(type, live)) || live.metadata.deletionTimestamp) return;
    const { uid, generation } = live.metadata;
    const key = objectKey(refOf(live));
    const spec = digest(live.spec, key);
    if (this.#reported.get(key) === `${uid} ${generation} ${spec}`) return;
    this.#reported.set(key, `${uid} ${generation} ${spec}`);

    const hasPods = (live.kind === 'Pod' || !!podSpecOf(live)) && valueAt(live, ['spec', 'replicas']) !== 0;
    if (!this.#comesUp.has(spec)) this.#comesUp.set(spec, !isBad || !hasPods);
    const failing = FAILING_STATUS[live.kind];
    const { admin } = this.#inventory;
    if (this.#comesUp.get(spec)) await markReady(admin, live);
    else if (failing)
      await admin.patch(
        refOf(live),
        { status: { ...failing, observedGeneration: generation } },
        { subresource: 'status' },
      );
  }
}
