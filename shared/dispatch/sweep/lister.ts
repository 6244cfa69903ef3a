import type { OwnedKind } from '../../definition/definition.ts';
import { hasCode, MissingKindError } from '../../kube/errors.ts';
import { type Labels, toSelector } from '../../kube/labels.ts';
import { type LiveObject, sameKind, type TypeRef } from '../../kube/objects.ts';
import { type Controller, isConfined, listScopes } from '../../reconcile/context/controller.ts';

export interface ListFailure {
  type: TypeRef;
  namespace?: string;
  error: unknown;
}

/** Lists kinds by the page, in each namespace that a function serves. A list that fails is noted, and stops no other. */
export class Lister {
  readonly failures: ListFailure[] = [];
  readonly #controller: Controller;

  constructor(controller: Controller) {
    this.#controller = controller;
  }

  /**
   * In the order of their qualified names. Not narrowed by labels, since an object that has lost them may still hold
   * our finalizer.
   */
  async *parents(): AsyncGenerator<LiveObject[]> {
    const { client, fn } = this.#controller;
    const namespaces = listScopes(this.#controller, fn.resource.namespaced);
    for (const namespace of namespaces.toSorted((a, b) => (`${a}/` < `${b}/` ? -1 : 1))) {
      try {
        yield* client.pages(fn.resource, { namespace });
      } catch (error) {
        this.failures.push({ type: fn.resource, namespace, error });
      }
    }
  }

  /** Wherever the function's parents could have them. */
  async *objects(kind: OwnedKind, labels: Labels): AsyncGenerator<LiveObject[]> {
    const { client, fn } = this.#controller;
    const { namespaced } = await client.resolve(kind).catch(() => kind);
    for (const namespace of listScopes(this.#controller, namespaced && isConfined(fn, kind))) {
      try {
        yield* client.pages(kind, { selector: toSelector(labels), namespace });
      } catch (error) {
        this.failures.push({ type: kind, namespace, error });
      }
    }
  }

  hasFailed(type: TypeRef, namespace: string | undefined): boolean {
    return this.failures.some((one) => sameKind(one.type, type) && (!one.namespace || one.namespace === namespace));
  }

  /** The first failure that another try could mend. */
  get transientFailure(): ListFailure | undefined {
    const { fn, watched = [] } = this.#controller;
    // A namespace that is deleted takes its Roles along.
    const isClosed = ({ namespace, error }: ListFailure): boolean => !!namespace && hasCode(error, 403);
    const closed = new Set(this.failures.filter(isClosed).map(({ namespace }) => namespace));
    return this.failures.find((one) =>
      one.error instanceof MissingKindError
        ? sameKind(one.type, fn.resource)
        : !(isClosed(one) && closed.size < watched.length),
    );
  }
}
