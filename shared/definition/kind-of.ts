import { parentKind } from './check-kinds.ts';
import { type Check, checkedBy, refuse } from './checks.ts';
import { isFunction } from './define.ts';
import type { OwnResource } from './definition.ts';
import type { Schema, StoredFields } from './types/hooks.ts';
import type { CustomKind } from './types/kinds.ts';

type Own = { group: string; version: string; kind: string; spec: Schema };

type KindOf<Resource extends Own> = CustomKind<
  `${Resource['group']}/${Resource['version']}`,
  Resource['kind'],
  Resource extends { scope: 'Cluster' } ? 'Cluster' : 'Namespaced',
  StoredFields<Resource>
>;

const ownKind: Check<OwnResource> = (value, at) => {
  const resource = isFunction(value) ? undefined : parentKind(value, at);
  return resource?.own ? resource : refuse(at, 'must be the `resource` that you give to defineFunction, with a spec.');
};

/**
 * Another function's kind, for `owns` and `reads`, with the fields of its schemas. It takes the resource and not the
 * function, so that two functions can name each other's kinds.
 *
 * @example const Database = kindOf(databaseResource);
 */
export function kindOf<const Resource extends Own>(resource: Resource): KindOf<Resource> {
  const { apiVersion, kind, plural, namespaced } = checkedBy('kindOf', ownKind, resource);
  return { apiVersion, kind, plural, scope: namespaced ? 'Namespaced' : 'Cluster' } as KindOf<Resource>;
}
