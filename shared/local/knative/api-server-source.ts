// Stands in for an ApiServerSource. Like Knative's adapter it says nothing of objects that exist when it starts, nor
// of changes while it is stopped or in a gap that ends in a new list, and it sends one event at a time for each watch.
import { setMaxListeners } from 'node:events';
import { guessedPlural } from '../../events/encode-change.ts';
import type { KubeClient } from '../../kube/client.ts';
import { apiRoot } from '../../kube/discovery.ts';
import { hasCode, UsageError } from '../../kube/errors.ts';
import { recordsAt, valueAt } from '../../kube/json.ts';
import { groupOf, type KubeObject, refOf } from '../../kube/objects.ts';
import { type FollowedChange, follow, type Listing } from '../follow.ts';
import { selectorText } from './filters.ts';
import { haveSeenAll, type Watched } from './seen.ts';
import { type SourceContext, sendFrom } from './sender.ts';
import type { ApiServerSourceSpec } from './specs.ts';
import type { WireEvent } from './wire.ts';

export interface ApiServerSourceContext extends SourceContext {
  /** Acts as the source's own account. */
  client: KubeClient;
  /** Does what Knative's controller does for the source. */
  controller: KubeClient;
}

const OPERATIONS = { ADDED: 'add', MODIFIED: 'update', DELETED: 'delete' };

export class ApiServerSource {
  readonly #source: KubeObject;
  readonly #spec: ApiServerSourceSpec;
  readonly #context: ApiServerSourceContext;
  readonly #stopping = new AbortController();
  #watched: Watched[] = [];

  constructor(source: KubeObject, context: ApiServerSourceContext) {
    this.#source = source;
    this.#spec = source.spec as ApiServerSourceSpec;
    this.#context = context;
    setMaxListeners(0, this.#stopping.signal);
  }

  /** Resolves once no later change can be missed. */
  async start(): Promise<void> {
    const namespaces = await this.#namespaces();
    this.#watched = (await Promise.all(this.#spec.resources.map((each) => this.#plan(each, namespaces)))).flat();
    await Promise.all(this.#watched.map((watched) => this.#checkRights(watched)));
    await Promise.all(this.#watched.map((watched) => this.#follow(watched)));
  }

  stop(): void {
    this.#stopping.abort();
  }

  /** Whether the sink has been told of everything as it is now. */
  isCaughtUp(): Promise<boolean> {
    return haveSeenAll(this.#context.client, this.#watched);
  }

  async #namespaces(): Promise<(string | undefined)[]> {
    if (!this.#spec.namespaceSelector) return [this.#source.metadata.namespace];
    const selector = selectorText(this.#spec.namespaceSelector);
    if (!selector) return [undefined];
    const found = await this.#context.controller.list({ apiVersion: 'v1', kind: 'Namespace' }, { selector });
    return found.map(({ metadata }) => metadata.name);
  }

  async #plan(
    { apiVersion, kind, selector }: ApiServerSourceSpec['resources'][number],
    namespaces: (string | undefined)[],
  ): Promise<Watched[]> {
    const served = await this.#context.client.request({ method: 'GET', path: apiRoot(apiVersion) }).catch((error) => {
      throw hasCode(error, 404) ? this.#refusal(`the cluster does not serve ${apiVersion}`) : error;
    });
    const resource = recordsAt(served, ['resources']).find(({ name }) => name === guessedPlural(kind));
    // The adapter logs this, and never looks again.
    if (!resource) return [];
    const places = resource.namespaced ? namespaces : [undefined];
    const type = { apiVersion, kind };
    return places.map((namespace) => ({ type, namespace, selector: selectorText(selector), seen: new Map() }));
  }

  async #checkRights({ type, namespace }: Watched): Promise<void> {
    const resource = guessedPlural(type.kind);
    for (const verb of ['get', 'list', 'watch']) {
      const review = await this.#context.client.request({
        method: 'POST',
        path: '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
        body: { spec: { resourceAttributes: { group: groupOf(type), resource, namespace, verb } } },
      });
      if (!valueAt(review, ['status', 'allowed'])) throw this.#refusal(`its account cannot ${verb} ${resource}`);
    }
  }

  #refusal(reason: string): UsageError {
    return new UsageError(`ApiServerSource ${this.#source.metadata.name} cannot start: ${reason}.`);
  }

  #follow({ type, seen, ...scope }: Watched): Promise<void> {
    const options = { ...scope, signal: this.#stopping.signal };
    return follow(this.#context.client, type, options, (change) => this.#pass(change, seen));
  }

  async #pass(change: Listing | FollowedChange, seen: Watched['seen']): Promise<void> {
    if (change.type === 'LISTED') {
      seen.clear();
      for (const { metadata } of change.objects) seen.set(metadata.uid, metadata.resourceVersion);
      return;
    }
    const event = eventOf(change, this.#spec.mode, this.#context.client.connection.server.origin);
    await sendFrom(this.#source, event, this.#context, this.#stopping.signal);
    const { uid, resourceVersion } = change.object.metadata;
    if (change.type === 'DELETED') seen.delete(uid);
    else seen.set(uid, resourceVersion);
  }
}

export function eventOf(
  { type, object }: FollowedChange,
  mode: ApiServerSourceSpec['mode'],
  server: string,
): WireEvent {
  const reference = refOf(object);
  const { apiVersion, kind, namespace = '', name } = reference;
  const attributes = {
    type: `dev.knative.apiserver.${mode === 'Resource' ? 'resource' : 'ref'}.${OPERATIONS[type]}`,
    source: server,
    subject: `/apis/${apiVersion}/namespaces/${namespace}/${guessedPlural(kind)}/${name}`,
    datacontenttype: 'application/json',
    apiversion: apiVersion,
    kind,
    namespace,
    name,
  };
  return { attributes, body: JSON.stringify(mode === 'Resource' ? object : reference) };
}
