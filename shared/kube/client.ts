import type { IncomingMessage } from 'node:http';
import type { ResourceInfo } from './builtin-kinds.ts';
import { Connection } from './connection.ts';
import { apiRoot, Discovery, isServedInAnyVersion, servedResources } from './discovery.ts';
import { hasCode, KubeError, MissingKindError } from './errors.ts';
import type { ClusterChoice } from './kubeconfig.ts';
import {
  describe,
  isObjectName,
  type KubeObject,
  type LiveObject,
  type ObjectRef,
  refOf,
  type TypeRef,
} from './objects.ts';
import { acrossSnapshots, type FetchPage, type Page, paginate } from './paging.ts';
import { type ApiRequest, type Reply, type RequestScope, send } from './transport.ts';
import { type WatchEvent, watchEvents } from './watch-stream.ts';

export interface ListOptions {
  /** Every namespace, if left out. */
  namespace?: string;
  selector?: string;
  /** Only the object of this name, for which a right on that name is enough. */
  name?: string;
  /** A field selector, in the place of `name`. */
  fields?: string;
  pageSize?: number;
  /** The server sends each object's metadata and nothing else. */
  metadataOnly?: boolean;
}

export interface WatchOptions extends Omit<ListOptions, 'pageSize' | 'fields'> {
  resourceVersion: string;
  /** When the server ends the watch. */
  timeoutSeconds: number;
}

export interface WriteOptions {
  manager?: string;
  dryRun?: boolean;
  subresource?: string;
  /** Refuse a field that the schema lacks, where the server would drop it. Kubernetes 1.25 and later. */
  strict?: boolean;
}

export interface PatchOperation {
  op: 'add' | 'remove' | 'replace' | 'move' | 'test';
  path: string;
  from?: string;
  value?: unknown;
}

/** A collection, or with a name, one object in it. */
export type RequestTarget = TypeRef & { namespace?: string; name?: string };

interface Call extends Omit<ApiRequest, 'path' | 'purpose'> {
  verb: string;
  subresource?: string;
  query?: Record<string, string | undefined>;
}

/** What it takes to change one object. */
export type ObjectClient = Pick<
  KubeClient,
  'get' | 'apply' | 'create' | 'patch' | 'patchUnchanged' | 'resolve' | 'hasSubresource'
> & { delete(live: LiveObject, options?: { orphan?: boolean }): Promise<void> };

// A watch that outlasts its timeout by this much has lost its connection.
const WATCH_GRACE = 1.2;

/** Speaks plain JSON: the typed clients of @kubernetes/client-node drop fields such as a NetworkPolicy's `from`. */
export class KubeClient {
  readonly connection: Connection;
  readonly discovery: Discovery;
  readonly #scope: RequestScope;

  constructor(connection: Connection, scope: RequestScope = {}, discovery?: Discovery) {
    this.connection = connection;
    this.#scope = scope;
    this.discovery = discovery ?? new Discovery((path) => this.request({ method: 'GET', path }));
  }

  static async connect(choice?: ClusterChoice): Promise<KubeClient> {
    return new KubeClient(await Connection.open(choice));
  }

  /** The same client, with a signal, headers or a deadline for all that it sends. */
  within(scope: RequestScope): KubeClient {
    return new KubeClient(this.connection, Object.assign({}, this.#scope, scope), this.discovery);
  }

  async request(request: ApiRequest): Promise<unknown> {
    return (await send(this.connection, request, this.#scope)).body;
  }

  /** Now, in milliseconds, by the API server's clock. Until it has answered, by this machine's. */
  serverTime(): number {
    return this.connection.clock.now();
  }

  /** Whether some version of the type's group serves its kind now. Throws if discovery cannot tell. */
  isServedInAnyVersion(type: TypeRef): Promise<boolean> {
    return isServedInAnyVersion((path) => this.request({ method: 'GET', path }), type);
  }

  resolve(type: TypeRef): Promise<ResourceInfo> {
    return this.discovery.resolve(type);
  }

  async hasSubresource(type: TypeRef, subresource: string): Promise<boolean> {
    return this.#serves(type, `/${subresource}`);
  }

  async pathOf(target: RequestTarget): Promise<string> {
    const { plural, namespaced } = await this.resolve(target);
    const scope = namespaced && target.namespace ? `/namespaces/${segment(target.namespace)}` : '';
    return `${apiRoot(target.apiVersion)}${scope}/${plural}${target.name === undefined ? '' : `/${segment(target.name)}`}`;
  }

  /** Undefined only when the server says that this object does not exist. Any other failure throws. */
  async get(ref: ObjectRef): Promise<LiveObject | undefined> {
    return this.#call<LiveObject>(ref, { verb: 'read', method: 'GET' }).catch(ignoreAbsence);
  }

  /**
   * For a caller that may take long. What exists throughout comes exactly once, but the pages need not be of one moment.
   * A page holds a few megabytes at most, whatever the objects' sizes.
   */
  async *pages(type: TypeRef, options: ListOptions = {}): AsyncGenerator<LiveObject[]> {
    for await (const { items } of paginate(acrossSnapshots(this.#pageFetcher(type, options)), options.pageSize))
      yield items.map((item) => withType(item, type));
  }

  /** The pages of one snapshot, from which a watch can start. A caller that outlasts it gets 410. */
  async *versionedPages(type: TypeRef, options: ListOptions = {}): AsyncGenerator<Page> {
    for await (const page of paginate(this.#pageFetcher(type, options), options.pageSize))
      yield { ...page, items: page.items.map((item) => withType(item, type)) };
  }

  /** The resourceVersion that a list would have now. */
  async latestVersion(type: TypeRef, { namespace, name, metadataOnly }: ListOptions): Promise<string> {
    const { body } = await this.#pageFetcher(type, { namespace, name, metadataOnly })({ limit: 1 });
    return (body as LiveObject).metadata.resourceVersion;
  }

  /** One watch. `read` is called once the server has accepted it, and the connection is closed when `read` ends. */
  async watch(
    { apiVersion, kind }: TypeRef,
    { namespace, selector, name, metadataOnly, resourceVersion, timeoutSeconds }: WatchOptions,
    read: (events: AsyncIterable<WatchEvent>) => Promise<void>,
  ): Promise<void> {
    const query = {
      watch: 'true',
      allowWatchBookmarks: 'true',
      labelSelector: selector,
      fieldSelector: byName(name),
      resourceVersion,
      timeoutSeconds: String(timeoutSeconds),
    };
    const headers = metadataOnly ? acceptAs('PartialObjectMetadata') : undefined;
    const call = { verb: 'watch', method: 'GET', query, headers, streamed: true };
    const response = await this.#call<IncomingMessage>({ apiVersion, kind, namespace }, call);
    const { signal } = this.#scope;
    const hangUp = (): void => void response.destroy(new Error('timed out'));
    const timer = setTimeout(hangUp, timeoutSeconds * WATCH_GRACE * 1000);
    signal?.addEventListener('abort', hangUp);
    try {
      signal?.throwIfAborted();
      await read(watchEvents(response, { apiVersion, kind }));
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener('abort', hangUp);
      response.destroy();
    }
  }

  async list(type: TypeRef, options?: ListOptions): Promise<LiveObject[]> {
    const objects: LiveObject[] = [];
    for await (const { items } of this.versionedPages(type, options)) objects.push(...items);
    return objects;
  }

  /** Server-side apply, with force. A uid or resourceVersion in the object is a precondition. */
  apply(object: KubeObject, options: WriteOptions = {}): Promise<LiveObject> {
    const headers = { 'content-type': 'application/apply-patch+yaml' };
    // An apply refuses an unknown field anyway. To validate, the server would parse it again, for doubled keys that we never send.
    const call = writeCall(options, { force: 'true', fieldValidation: 'Ignore' });
    return this.#call(refOf(object), { verb: 'apply', method: 'PATCH', headers, body: object, ...call });
  }

  create(object: KubeObject, options: WriteOptions = {}): Promise<LiveObject> {
    const collection = { ...refOf(object), name: undefined };
    return this.#call(collection, { verb: 'create', method: 'POST', body: object, ...writeCall(options) });
  }

  /** Replaces the object only if it is still at its resourceVersion. Otherwise the answer is 409. */
  replace(object: LiveObject, options: WriteOptions = {}): Promise<LiveObject> {
    const call = { verb: 'update', method: 'PUT', body: object, ...writeCall(options) };
    return this.#call<LiveObject>(refOf(object), call).catch(absenceAsConflict);
  }

  /** A list is a JSON patch; an object is a merge patch. */
  patch(ref: ObjectRef, patch: PatchOperation[] | object, options: WriteOptions = {}): Promise<LiveObject> {
    const headers = { 'content-type': `application/${Array.isArray(patch) ? 'json' : 'merge'}-patch+json` };
    return this.#call(ref, { verb: 'patch', method: 'PATCH', headers, body: patch, ...writeCall(options) });
  }

  /** Patches the object only if it is still as it was read. Otherwise the answer is 409. */
  patchUnchanged(live: LiveObject, operations: PatchOperation[], options?: WriteOptions): Promise<LiveObject> {
    const guard: PatchOperation = {
      op: 'replace',
      path: '/metadata/resourceVersion',
      value: live.metadata.resourceVersion,
    };
    return this.patch(refOf(live), [guard, ...operations], options).catch(absenceAsConflict);
  }

  /** Deletes the object only if it is still as it was read. One that has gone already counts as deleted. */
  async delete(live: LiveObject, options: { dryRun?: boolean; orphan?: boolean } = {}): Promise<void> {
    const { uid, resourceVersion } = live.metadata;
    // The default for Jobs would orphan their pods.
    const body = {
      preconditions: { uid, resourceVersion },
      propagationPolicy: options.orphan ? 'Orphan' : 'Background',
      ...(options.dryRun && { dryRun: ['All'] }),
    };
    const headers = { 'content-length': String(JSON.stringify(body).length) };
    const query = { dryRun: options.dryRun ? 'All' : undefined };
    await this.#call(refOf(live), { verb: 'delete', method: 'DELETE', headers, body, query }).catch(ignoreAbsence);
  }

  #pageFetcher({ apiVersion, kind }: TypeRef, options: ListOptions): FetchPage {
    const { namespace, selector, name, fields = byName(name), metadataOnly } = options;
    const headers = metadataOnly ? acceptAs('PartialObjectMetadataList') : undefined;
    return ({ limit, token, maxBytes }) => {
      const query = { limit: String(limit), labelSelector: selector, fieldSelector: fields, continue: token };
      return this.#send(
        { apiVersion, kind, namespace },
        { verb: 'list', isList: true, method: 'GET', query, headers, maxBytes },
      );
    };
  }

  async #call<Result>(target: RequestTarget, call: Call): Promise<Result> {
    return (await this.#send(target, call)).body as Result;
  }

  async #send(target: RequestTarget, { verb, subresource, query = {}, ...request }: Call): Promise<Reply> {
    const given = Object.entries(query).filter((entry): entry is [string, string] => !!entry[1]);
    const search = given.length > 0 ? `?${new URLSearchParams(given)}` : '';
    const path = `${await this.pathOf(target)}${subresource ? `/${subresource}` : ''}${search}`;
    const subject = target.name === undefined ? target.kind : describe({ ...target, name: target.name });
    try {
      return await send(this.connection, { path, purpose: `${verb} ${subject}`, ...request }, this.#scope);
    } catch (error) {
      if (hasCode(error, 404) && !error.missingResource && !(await this.#serves(target))) {
        this.discovery.forget(target);
        throw new MissingKindError(target);
      }
      throw error;
    }
  }

  /** A 404 that names no object may come from a proxy, so the kind counts as missing only if discovery agrees. */
  async #serves(type: TypeRef, suffix = ''): Promise<boolean> {
    const resources = await servedResources((path) => this.request({ method: 'GET', path }), type.apiVersion);
    const { plural } = await this.resolve(type);
    return resources.some(({ name }) => name === plural + suffix);
  }
}

/** Items of built-in kinds come without their type. */
const withType = (item: LiveObject, { apiVersion, kind }: TypeRef): LiveObject =>
  Object.assign(item, { apiVersion, kind });

const byName = (name?: string): string | undefined => name && `metadata.name=${name}`;

const acceptAs = (kind: string): Record<string, string> => ({
  accept: `application/json;as=${kind};g=meta.k8s.io;v=v1`,
});

const writeCall = (
  { manager = 'stillpoint', dryRun, subresource, strict }: WriteOptions,
  defaults = {},
): Pick<Call, 'subresource' | 'query'> => ({
  subresource,
  query: {
    fieldManager: manager,
    dryRun: dryRun ? 'All' : undefined,
    ...defaults,
    ...(strict && { fieldValidation: 'Strict' }),
  },
});

function segment(name: string): string {
  if (!isObjectName(name)) throw new KubeError('GET', 400, `${JSON.stringify(name)} cannot be the name of an object`);
  return encodeURIComponent(name);
}

function ignoreAbsence(error: unknown): undefined {
  if (error instanceof KubeError && error.missingResource) return undefined;
  throw error;
}

function absenceAsConflict(error: unknown): never {
  throw error instanceof KubeError && error.missingResource ? new KubeError(error.method, 409, error.message) : error;
}
