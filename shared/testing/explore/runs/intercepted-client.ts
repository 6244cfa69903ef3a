import { KubeClient, type ListOptions, type PatchOperation, type WriteOptions } from '../../../kube/client.ts';
import { type KubeObject, type LiveObject, type ObjectRef, refOf, type TypeRef } from '../../../kube/objects.ts';
import type { RequestScope } from '../../../kube/transport.ts';

/** Each is given the request, and may send it or not. */
export interface Interceptor {
  get(ref: ObjectRef, send: () => Promise<LiveObject | undefined>): Promise<LiveObject | undefined>;
  list(query: [TypeRef, ListOptions?], send: () => Promise<LiveObject[]>): Promise<LiveObject[]>;
  /** Not called for a dry run. A deletion has no answer. */
  write<Answer extends LiveObject | undefined>(ref: ObjectRef, send: () => Promise<Answer>): Promise<Answer>;
}

export class InterceptedClient extends KubeClient {
  readonly #inner: KubeClient;
  readonly #interceptor: Interceptor;

  constructor(inner: KubeClient, interceptor: Interceptor) {
    super(inner.connection, {}, inner.discovery);
    this.#inner = inner;
    this.#interceptor = interceptor;
  }

  override within(scope: RequestScope): KubeClient {
    return new InterceptedClient(this.#inner.within(scope), this.#interceptor);
  }

  override get(ref: ObjectRef): Promise<LiveObject | undefined> {
    return this.#interceptor.get(ref, () => this.#inner.get(ref));
  }

  override list(type: TypeRef, options?: ListOptions): Promise<LiveObject[]> {
    return this.#interceptor.list([type, options], () => this.#inner.list(type, options));
  }

  override apply(object: KubeObject, options?: WriteOptions): Promise<LiveObject> {
    return this.#write(refOf(object), options, () => this.#inner.apply(object, options));
  }

  override async create(object: KubeObject, options?: WriteOptions): Promise<LiveObject> {
    // An Event about a parent is no part of any state, and costs as much as a child.
    if (object.kind === 'Event' && object.involvedObject) return object as LiveObject;
    return this.#write(refOf(object), options, () => this.#inner.create(object, options));
  }

  override replace(object: LiveObject, options?: WriteOptions): Promise<LiveObject> {
    return this.#write(refOf(object), options, () => this.#inner.replace(object, options));
  }

  override patch(ref: ObjectRef, patch: PatchOperation[] | object, options?: WriteOptions): Promise<LiveObject> {
    return this.#write(ref, options, () => this.#inner.patch(ref, patch, options));
  }

  override async delete(live: LiveObject, options?: { dryRun?: boolean; orphan?: boolean }): Promise<void> {
    await this.#write(refOf(live), options, () => this.#inner.delete(live, options).then(() => undefined));
  }

  #write<Answer extends LiveObject | undefined>(
    ref: ObjectRef,
    options: { dryRun?: boolean } | undefined,
    send: () => Promise<Answer>,
  ): Promise<Answer> {
    return options?.dryRun ? send() : this.#interceptor.write(ref, send);
  }
}
