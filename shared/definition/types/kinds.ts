// Kubernetes objects as they are on the wire, made from the classes of @kubernetes/client-node.
import type * as k8s from '@kubernetes/client-node/dist/gen/models/all.js';
import type { Metadata, TypeRef } from '../../kube/objects.ts';
import type { ChildOptions } from '../definition.ts';

// CustomResourceDefinition is left loose: its class renames many fields, and refers to itself.
interface Builtin {
  APIService: ['apiregistration.k8s.io/v1', k8s.V1APIService];
  CertificateSigningRequest: ['certificates.k8s.io/v1', k8s.V1CertificateSigningRequest];
  ClusterRole: ['rbac.authorization.k8s.io/v1', k8s.V1ClusterRole];
  ClusterRoleBinding: ['rbac.authorization.k8s.io/v1', k8s.V1ClusterRoleBinding];
  ConfigMap: ['v1', k8s.V1ConfigMap];
  CronJob: ['batch/v1', k8s.V1CronJob];
  CSIDriver: ['storage.k8s.io/v1', k8s.V1CSIDriver];
  DaemonSet: ['apps/v1', k8s.V1DaemonSet];
  Deployment: ['apps/v1', k8s.V1Deployment];
  Endpoints: ['v1', k8s.V1Endpoints];
  EndpointSlice: ['discovery.k8s.io/v1', k8s.V1EndpointSlice];
  HorizontalPodAutoscaler: ['autoscaling/v2', k8s.V2HorizontalPodAutoscaler];
  Ingress: ['networking.k8s.io/v1', k8s.V1Ingress];
  IngressClass: ['networking.k8s.io/v1', k8s.V1IngressClass];
  Job: ['batch/v1', k8s.V1Job];
  Lease: ['coordination.k8s.io/v1', k8s.V1Lease];
  LimitRange: ['v1', k8s.V1LimitRange];
  MutatingWebhookConfiguration: ['admissionregistration.k8s.io/v1', k8s.V1MutatingWebhookConfiguration];
  Namespace: ['v1', k8s.V1Namespace];
  NetworkPolicy: ['networking.k8s.io/v1', k8s.V1NetworkPolicy];
  Node: ['v1', k8s.V1Node];
  PersistentVolume: ['v1', k8s.V1PersistentVolume];
  PersistentVolumeClaim: ['v1', k8s.V1PersistentVolumeClaim];
  Pod: ['v1', k8s.V1Pod];
  PodDisruptionBudget: ['policy/v1', k8s.V1PodDisruptionBudget];
  PriorityClass: ['scheduling.k8s.io/v1', k8s.V1PriorityClass];
  ReplicaSet: ['apps/v1', k8s.V1ReplicaSet];
  ResourceQuota: ['v1', k8s.V1ResourceQuota];
  Role: ['rbac.authorization.k8s.io/v1', k8s.V1Role];
  RoleBinding: ['rbac.authorization.k8s.io/v1', k8s.V1RoleBinding];
  RuntimeClass: ['node.k8s.io/v1', k8s.V1RuntimeClass];
  Secret: ['v1', k8s.V1Secret];
  Service: ['v1', k8s.V1Service];
  ServiceAccount: ['v1', k8s.V1ServiceAccount];
  StatefulSet: ['apps/v1', k8s.V1StatefulSet];
  StorageClass: ['storage.k8s.io/v1', k8s.V1StorageClass];
  ValidatingAdmissionPolicy: ['admissionregistration.k8s.io/v1', k8s.V1ValidatingAdmissionPolicy];
  ValidatingAdmissionPolicyBinding: ['admissionregistration.k8s.io/v1', k8s.V1ValidatingAdmissionPolicyBinding];
  ValidatingWebhookConfiguration: ['admissionregistration.k8s.io/v1', k8s.V1ValidatingWebhookConfiguration];
}

/** A kind with the type of its fields, as `stillpoint types` and `kindOf` make it. */
export interface CustomKind<Version extends string, Name extends string, Scope extends string, Fields> {
  apiVersion: Version;
  kind: Name;
  plural: string;
  scope: Scope;
  /** Only the compiler sees it. */
  '~fields'?: Fields;
}

/** The fields of a custom kind, or never. */
type FieldsOf<K> = '~fields' extends keyof K ? NonNullable<K['~fields']> : never;

export type IsTyped<K> = [FieldsOf<K> | ModelOf<K>] extends [never] ? false : true;

/** A built-in kind by its name, or any kind as `{ apiVersion, kind }`. */
export type Kind = keyof Builtin | TypeRef;

type TypeOf<K> = K extends keyof Builtin
  ? { apiVersion: Builtin[K][0]; kind: K }
  : K extends TypeRef
    ? { apiVersion: K['apiVersion']; kind: K['kind'] }
    : never;

/** The class of a built-in kind, or never. */
type ModelOf<Type> = Type extends { apiVersion: infer Version; kind: infer Name extends keyof Builtin }
  ? Version extends Builtin[Name][0]
    ? Builtin[Name][1]
    : never
  : never;

/** The generator put an underscore before reserved words: `_from`, `_default`. */
type WireName<Key> = Key extends `_${infer Name}` ? Name : Key;

type QuantityMap = 'limits' | 'requests' | 'hard' | 'capacity' | 'overhead' | 'podFixed' | LimitRangeMap;
type LimitRangeMap = 'min' | 'max' | '_default' | 'defaultRequest' | 'maxLimitRequestRatio';

type WrittenField<Model, Key extends keyof Model> = [Key, Model[Key]] extends [
  QuantityMap,
  Record<string, string> | undefined,
]
  ? Readonly<Record<string, string | number | undefined>>
  : Key extends 'sizeLimit' | 'divisor' | 'averageValue' | ('averageValue' extends keyof Model ? 'value' : never)
    ? string | number
    : Written<Model[Key]>;

/** As an author may write it. */
type Written<Model> = unknown extends Model
  ? unknown
  : Model extends Date
    ? string
    : Model extends readonly (infer Item)[]
      ? readonly Written<Item>[]
      : Model extends object
        ? string extends keyof Model
          ? Readonly<Record<string, Written<Model[keyof Model]> | undefined>>
          : { [Key in keyof Model as WireName<Key>]: WrittenField<Model, Key> | (Model[Key] & undefined) }
        : Model;

/** As the server returns it. */
type Stored<Model> = unknown extends Model
  ? unknown
  : Model extends Date
    ? string
    : Model extends readonly (infer Item)[]
      ? Stored<Item>[]
      : Model extends object
        ? { [Key in keyof Model as WireName<Key>]: Stored<Model[Key]> }
        : Model;

type DeepPartial<Value> = Value extends readonly (infer Item)[]
  ? readonly DeepPartial<Item>[]
  : Value extends object
    ? { [Key in keyof Value]?: DeepPartial<Value[Key]> }
    : Value;

type Body<Model> = Omit<Model, 'apiVersion' | 'kind' | 'metadata'>;
type Loose = { [field: string]: unknown };

/** A custom kind's fields as an author may write them. What is optional, or in a map, may be undefined. */
type WrittenFields<Value> = Value extends readonly (infer Item)[]
  ? readonly WrittenFields<Item>[]
  : Value extends object
    ? {
        [Key in keyof Value]:
          | WrittenFields<Value[Key]>
          | (Record<never, never> extends Pick<Value, Key> ? undefined : never);
      }
    : Value;

type WrittenBody<K> = '~fields' extends keyof K
  ? WrittenFields<FieldsOf<K>>
  : [ModelOf<TypeOf<K>>] extends [never]
    ? Loose
    : Written<Body<ModelOf<TypeOf<K>>>>;

type StoredBody<K> = '~fields' extends keyof K
  ? FieldsOf<K>
  : [ModelOf<TypeOf<K>>] extends [never]
    ? Loose & { spec?: Loose; status?: Loose }
    : Stored<Body<ModelOf<TypeOf<K>>>>;

type WrittenMetadata = Omit<Written<k8s.V1ObjectMeta>, 'name'> & { name: string };

export type LiveMetadata = Omit<Metadata, 'managedFields'> & {
  uid: string;
  resourceVersion: string;
  creationTimestamp: string;
};

type Options<K extends Kind> = Omit<ChildOptions, 'after' | 'patch' | 'readyWhen'> & {
  /** The type of the condition that makes it ready, or a test of the live child. `() => true` leaves it out of readiness. */
  readyWhen?: string | ((live: Live<K>) => unknown);
  /** Other children that must be ready before this one is created or changed. */
  after?: readonly (
    | { kind: string; name: string; namespace?: string }
    | (Loose & { apiVersion: string; kind: string; metadata: Loose & { name: string } })
  )[];
};

/**
 * An object that `reconcile` returns in `children`.
 *
 * @example const service = (name: string): Child<'Service'> => ({ apiVersion: 'v1', kind: 'Service', metadata: { name } });
 */
export type Child<K extends Kind> = K extends unknown
  ? TypeOf<K> & { metadata: WrittenMetadata; stillpoint?: Options<K> & { patch?: false } } & WrittenBody<K>
  : never;

/** A child that sets some fields of an existing object, without owning it. */
export type Patch<K extends Kind> = PatchWith<K, true>;

export type PatchWith<K extends Kind, Flag> = K extends unknown
  ? TypeOf<K> & {
      metadata: WrittenMetadata;
      stillpoint: Pick<Options<K>, 'after' | 'retain' | 'readyWhen' | 'group' | 'hold'> & { patch: Flag };
    } & DeepPartial<WrittenBody<K>>
  : never;

/** An object as `live`, `get` and `list` return it. */
export type Live<K extends Kind> = K extends unknown
  ? TypeOf<K> & {
      metadata: LiveMetadata & (K extends { scope: 'Namespaced' } ? { namespace: string } : unknown);
    } & StoredBody<K>
  : never;

/** An object as a webhook gets it. On create it has no uid yet, nor a name if it has `generateName`. */
export type Arriving<K extends Kind> = K extends unknown
  ? TypeOf<K> & { metadata: Partial<LiveMetadata> & { generateName?: string } } & StoredBody<K>
  : never;

/** An object as a webhook may return it. */
export type Rewritten<K extends Kind> = K extends unknown
  ? TypeOf<K> & { metadata: Written<k8s.V1ObjectMeta> } & WrittenBody<K>
  : never;

/** The parts of a pod are reached through it: `PodSpec['affinity']`. */
export type PodSpec = Written<k8s.V1PodSpec>;

export type Container = Written<k8s.V1Container>;
