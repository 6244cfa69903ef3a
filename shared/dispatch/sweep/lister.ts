import type { OwnedKind } from '../../definition/definition.ts';
import type { ListOptions } from '../../kube/client.ts';
import { hasCode, MissingKindError } from '../../kube/errors.ts';
import { type Labels, toSelector } from '../../kube/labels.ts';
import { type LiveObject, sameKind, type TypeRef } from '../../kube/objects.ts';
import { type Controller, isConfined, listScopes } from '../../reconcile/context/controller.ts';
import { nextInSequence } from '../../reconcile/context/sequence.ts';

export interface ListFailure {
  type: TypeRef;
  namespace?: string;
  error: unknown;
}

/**
 * Lists kinds by the page, in each namespace that a function serves, and offers the store what it finds. A list that fails
 * is noted, and stops no other.
 */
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
    const { resource } = this.#controller.fn;
    const namespaces = listScopes(this.#controller, resource.namespaced);
    for (const namespace of namespaces.toSorted((a, b) => (`${a}/` < `${b}/` ? -1 : 1)))
      yield* this.#pages(resource, { namespace });
  }

  /** Wherever the function's parents could have them. */
  async *objects(kind: OwnedKind, labels: Labels): AsyncGenerator<LiveObject[]> {
    const { client, fn } = this.#controller;
    const { namespaced } = await client.resolve(kind).catch(() => kind);
    for (const namespace of listScopes(this.#controller, namespaced && isConfined(fn, kind)))
      yield* this.#pages(kind, { selector: toSelector(labels), namespace });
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

  async *#pages(type: TypeRef, options: ListOptions): AsyncGenerator<LiveObject[]> {
    const { client, store } = this.#controller;
    const askedAt = nextInSequence();
    try {
      for await (const page of client.pages(type, options)) {
        for (const live of page) store?.offer(live, askedAt);
        yield page;
      }
    } catch (error) {
      this.failures.push({ type, namespace: options.namespace, error });
    }
  }
}
