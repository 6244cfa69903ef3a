import { builtinResource, type ResourceInfo } from './builtin-kinds.ts';
import { hasCode, MissingKindError } from './errors.ts';
import { type JsonObject, recordsAt } from './json.ts';
import { groupOf, type TypeRef } from './objects.ts';

export const apiRoot = (apiVersion: string): string =>
  apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion.split('/').map(encodeURIComponent).join('/')}`;

/** What one API version serves now. One that is absent serves nothing. */
export async function servedResources(
  fetch: (path: string) => Promise<unknown>,
  apiVersion: string,
): Promise<JsonObject[]> {
  return recordsAt(await fetch(apiRoot(apiVersion)).catch(ignoreNotFound), ['resources']);
}

export async function isServedInAnyVersion(fetch: (path: string) => Promise<unknown>, type: TypeRef): Promise<boolean> {
  const group = groupOf(type);
  const versions = group
    ? recordsAt(await fetch(apiRoot(group)).catch(ignoreNotFound), ['versions'])
    : [{ groupVersion: 'v1' }];
  for (const { groupVersion } of versions) {
    const resources = await servedResources(fetch, String(groupVersion));
    if (resources.some(({ name, kind }) => kind === type.kind && !String(name).includes('/'))) return true;
  }
  return false;
}

function ignoreNotFound(error: unknown): void {
  if (!hasCode(error, 404)) throw error;
}

/** Remembers where kinds live. A miss is never remembered, so a CRD works as soon as it arrives. */
export class Discovery {
  readonly #fetch: (path: string) => Promise<unknown>;
  readonly #known = new Map<string, ResourceInfo>();
  readonly #refreshing = new Map<string, Promise<void>>();

  constructor(fetch: (path: string) => Promise<unknown>) {
    this.#fetch = fetch;
  }

  async resolve(type: TypeRef): Promise<ResourceInfo> {
    const known = builtinResource(type) ?? this.#known.get(keyOf(type));
    if (known) return known;
    await this.#refresh(type.apiVersion);
    const found = this.#known.get(keyOf(type));
    if (!found) throw new MissingKindError(type);
    return found;
  }

  /** Saves the request for a kind whose place the caller knows. */
  assume(type: TypeRef, info: ResourceInfo): void {
    this.#known.set(keyOf(type), info);
  }

  forget(type: TypeRef): void {
    this.#known.delete(keyOf(type));
  }

  #refresh(apiVersion: string): Promise<void> {
    let refreshing = this.#refreshing.get(apiVersion);
    if (!refreshing) {
      refreshing = this.#load(apiVersion).finally(() => this.#refreshing.delete(apiVersion));
      this.#refreshing.set(apiVersion, refreshing);
    }
    return refreshing;
  }

  async #load(apiVersion: string): Promise<void> {
    for (const { name, kind, namespaced } of await servedResources(this.#fetch, apiVersion)) {
      const plural = String(name);
      if (!plural.includes('/')) this.assume({ apiVersion, kind: String(kind) }, { plural, namespaced: !!namespaced });
    }
  }
}

const keyOf = ({ apiVersion, kind }: TypeRef): string => `${apiVersion}/${kind}`;
