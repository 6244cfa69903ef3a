export interface TypeRef {
  apiVersion: string;
  kind: string;
}

/** Names one object. A cluster-scoped one has no namespace. */
export interface ObjectRef extends TypeRef {
  namespace?: string;
  name: string;
}

export interface OwnerReference extends TypeRef {
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

export interface FieldSet {
  [element: string]: FieldSet;
}

export interface ManagedFieldsEntry {
  manager: string;
  operation: 'Apply' | 'Update';
  apiVersion: string;
  subresource?: string;
  time?: string;
  fieldsType?: string;
  fieldsV1?: FieldSet;
}

export interface Metadata {
  name: string;
  namespace?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  ownerReferences?: OwnerReference[];
  finalizers?: string[];
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  managedFields?: ManagedFieldsEntry[];
}

export interface KubeObject extends TypeRef {
  metadata: Metadata;
  [field: string]: unknown;
}

/** An object as the API server returned it. */
export interface LiveObject extends KubeObject {
  metadata: Metadata & { uid: string; resourceVersion: string };
}

export interface Condition {
  type: string;
  status: 'True' | 'False' | 'Unknown';
  reason?: string;
  message?: string;
  observedGeneration?: number;
  lastTransitionTime?: string;
}

export const groupOf = ({ apiVersion }: Pick<TypeRef, 'apiVersion'>): string =>
  apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));

/** Identifies a kind whatever its version, since every served version shows the same objects. */
export const kindKey = (type: TypeRef): string => `${groupOf(type)}/${type.kind}`;

export const sameKind = (a: TypeRef, b: TypeRef): boolean => a.kind === b.kind && groupOf(a) === groupOf(b);

export const objectKey = (ref: ObjectRef): string => `${kindKey(ref)}/${ref.namespace ?? ''}/${ref.name}`;

export const qualifiedName = ({ namespace, name }: { namespace?: string; name: string }): string =>
  namespace ? `${namespace}/${name}` : name;

/** Identifies one version of one object. */
export const versionKey = ({ metadata }: KubeObject): string => `${metadata.uid}@${metadata.resourceVersion}`;

/** As messages name an object: `Deployment shop/web`. */
export const describe = (ref: ObjectRef): string => `${ref.kind} ${qualifiedName(ref)}`;

export function refOf({ apiVersion, kind, metadata: { namespace, name } }: KubeObject): ObjectRef {
  return { apiVersion, kind, ...(namespace && { namespace }), name };
}

export const controllerOf = ({ metadata }: KubeObject): OwnerReference | undefined =>
  metadata.ownerReferences?.find((owner) => owner.controller);

export function conditionOf(object: KubeObject, type: string): Condition | undefined {
  const conditions = (object.status as { conditions?: unknown } | undefined)?.conditions;
  return Array.isArray(conditions) ? conditions.find((condition) => condition?.type === type) : undefined;
}

/** Whether the API server could hold an object of this name. Anything else could change the meaning of a URL. */
export const isObjectName = (name: unknown): name is string =>
  typeof name === 'string' && /^[^/%\p{Cc}\p{Cs}]{1,253}$/u.test(name) && name !== '.' && name !== '..';

export const isNamespaceName = (name: unknown): name is string =>
  typeof name === 'string' && /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(name);
