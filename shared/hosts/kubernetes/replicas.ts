// The replicas of one release split the parents, by what each sees of the others' pods. It only saves work: while they
// disagree a parent has two of them, and the fence keeps that safe.
import type { Instance } from '../../dispatch/instance.ts';
import { hasCode, messageOf } from '../../kube/errors.ts';
import { conditionOf, type LiveObject } from '../../kube/objects.ts';
import { reflect } from '../../kube/reflector.ts';
import { isInShare } from './share.ts';

export interface ReplicaIdentity {
  pod: string;
  /** Pods of another ReplicaSet do not count, since only one release writes. */
  templateHash: string;
}

const POD = { apiVersion: 'v1', kind: 'Pod' };

const isWorking = (pod: LiveObject): boolean =>
  !pod.metadata.deletionTimestamp && conditionOf(pod, 'Ready')?.status === 'True';

export class Replicas {
  readonly #instance: Instance;
  readonly #identity: ReplicaIdentity | undefined;
  readonly #onLoss: () => void;
  /** Those that it counts on. It always counts itself, so it is at work before the others leave it a share. */
  #others: ReadonlySet<string> = new Set();

  /**
   * @param identity Without one, as outside a pod, it has all parents.
   * @param onLoss Its share has grown, by parents whose events may have gone unanswered.
   */
  constructor(instance: Instance, identity: ReplicaIdentity | undefined, onLoss: () => void) {
    this.#instance = instance;
    this.#identity = identity;
    this.#onLoss = onLoss;
  }

  /** @param parent Its qualified name. */
  isOurs(parent: string): boolean {
    return !this.#identity || isInShare(parent, this.#identity.pod, this.#others);
  }

  /** Resolves once it knows the others, or has failed to. */
  start(): Promise<void> {
    const { controller, log, draining: signal } = this.#instance;
    if (!this.#identity) return Promise.resolve();
    const { pod: self, templateHash } = this.#identity;
    const scope = { namespace: controller.namespace, selector: `pod-template-hash=${templateHash}`, signal };
    const working = new Set<string>();
    let hasWarned = false;
    return new Promise((resolve) => {
      void reflect(controller.client, POD, scope, {
        onListStart: () => working.clear(),
        onObject: (operation, pod) => {
          if (operation !== 'delete' && pod.metadata.name !== self && isWorking(pod)) working.add(pod.metadata.name);
          else working.delete(pod.metadata.name);
          if (operation !== 'list') this.#countOn(working);
        },
        onSynced: () => {
          this.#countOn(working);
          resolve();
        },
        onError: (error) => {
          // An old resourceVersion is routine, and a new list follows at once.
          if (hasCode(error, 410)) return;
          const isRefused = hasCode(error, 403);
          if (isRefused && !hasWarned)
            log({ level: 'warn', message: `Each replica reconciles every parent. ${messageOf(error)}` });
          hasWarned = isRefused;
          // Any of them might die unseen.
          this.#countOn(new Set());
          resolve();
        },
      });
    });
  }

  #countOn(working: ReadonlySet<string>): void {
    const isLoss = [...this.#others].some((pod) => !working.has(pod));
    if (!isLoss && working.size === this.#others.size) return;
    this.#others = new Set(working);
    const message =
      working.size > 0 ? `${working.size + 1} replicas share the parents.` : 'This replica has all parents.';
    this.#instance.log({ level: 'info', message });
    if (isLoss) this.#onLoss();
  }
}
