// A function as the framework sees it: validated, with defaults filled in and the author's types erased.
import type { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import type { ZodType } from 'zod';
import type { ResourceInfo } from '../kube/builtin-kinds.ts';
import type { JsonObject } from '../kube/json.ts';
import type { Labels } from '../kube/labels.ts';
import type { Condition, KubeObject, LiveObject, TypeRef } from '../kube/objects.ts';
import type { Duration } from './duration.ts';
import type { PermanentError } from './permanent-error.ts';

export interface FunctionDefinition {
  name: string;
  resource: OwnResource | ForeignResource;
  owns: readonly OwnedKind[];
  reads: readonly ReadKind[];
  reconcile(context: Context): Result | undefined | Promise<Result | undefined>;
  effect?(context: Context & Tools): EffectResult | undefined | Promise<EffectResult | undefined>;
  finalize?(context: Context & Tools): FinalizeResult | undefined | Promise<FinalizeResult | undefined>;
  admit?(request: { parent: KubeObject; old?: KubeObject }): AdmitResult | undefined | Promise<AdmitResult | undefined>;
  rbac: readonly PolicyRule[];
  settings: Settings;
}

/** A parent kind whose CRD comes from the function's schemas. */
export interface OwnResource extends TypeRef, ResourceInfo {
  own: true;
  group: string;
  version: string;
  spec: ZodType;
  /** Without one, any status fields are kept. */
  status?: ZodType;
  /** Limits `metadata.name`, for children that are named after it. The API server enforces it. */
  nameSchema?: ZodType;
  shortNames: readonly string[];
  categories: readonly string[];
  description?: string;
  columns: readonly Column[];
  rules: readonly Rule[];
  scale?: Scale;
  /** Further versions that are served with the same schema. Objects are stored as `version`. */
  alsoServed: readonly string[];
  /** Further versions with schemas of their own, by name. A webhook converts them. */
  versions: Readonly<Record<string, ConvertedVersion>>;
}

/** `up` leads to the stored version, and `down` from it. */
export interface Converters {
  up(old: unknown): unknown;
  down(stored: unknown): unknown;
}

export interface ConvertedVersion extends Converters {
  spec: ZodType;
  /** Left out, the status is that of the stored version. */
  status?: Converters & { schema: ZodType };
}

/** A column of `kubectl get`, shown between Synced and Age. */
export interface Column {
  name: string;
  /** Such as `.spec.replicas`. */
  jsonPath: string;
  /** Left out, it is taken from the schema. */
  type?: 'string' | 'integer' | 'number' | 'boolean' | 'date';
  description?: string;
  /** Above 0, the column shows only with `-o wide`. */
  priority?: number;
}

/** A CEL expression that the API server checks. One that mentions `oldSelf` is checked on updates only. */
export interface Rule {
  rule: string;
  message?: string;
  messageExpression?: string;
  reason?: 'FieldValueInvalid' | 'FieldValueForbidden' | 'FieldValueRequired' | 'FieldValueDuplicate';
  fieldPath?: string;
  optionalOldSelf?: boolean;
}

/** Lets `kubectl scale` and autoscalers work on the parent. Paths are written as `.spec.replicas`. */
export interface Scale {
  specReplicasPath: string;
  statusReplicasPath: string;
  labelSelectorPath?: string;
}

/** A parent of someone else's kind. */
export interface ForeignResource extends TypeRef, ResourceInfo {
  own: false;
  /** An object is a parent while it has these labels, and `when` holds. */
  labels: Labels;
  when?(object: KubeObject): unknown;
  /** The function writes fields and conditions of its own to the status. */
  status?: boolean;
}

/** `plural` and `namespaced` serve to generate RBAC. At run time, discovery decides. */
export interface OwnedKind extends TypeRef, ResourceInfo {
  /** Lets a namespaced parent reach other namespaces, or a cluster-scoped kind. */
  anywhere: boolean;
}

export interface ReadKind extends OwnedKind {
  /** Only objects with these labels are watched and seen. */
  labels: Labels;
  /** The labels of the objects that wake the function, or false for none. The sweep notices a change of the others. */
  watch: Labels | false;
  patch: boolean;
  delete: boolean;
}

export interface PolicyRule {
  apiGroups: readonly string[];
  resources: readonly string[];
  verbs: readonly string[];
  resourceNames?: readonly string[];
}

export interface Settings {
  /** The time for one reconcile, after which its signal is aborted. */
  timeoutMs: number;
  /** Reconciles that one instance runs at a time. */
  concurrency: number;
  /** Left out, ten minutes. */
  sweepIntervalMs?: number;
  /** False lets a new release restart every parent's pods at once. */
  rollout: RolloutSettings | false;
  env: Readonly<Record<string, string | SecretValue | FieldValue>>;
  /** Secrets whose every key becomes an environment variable. */
  secrets: readonly string[];
  /** For the function's ServiceAccount, as a cloud's workload identity needs. */
  accountAnnotations: Readonly<Record<string, string>>;
  imagePullSecrets: readonly string[];
  minScale: number;
  /** Left out, the installation's default holds. */
  maxScale?: number;
  /** Left out, the installation's defaults hold. */
  resources?: { requests?: Quantities; limits?: Quantities };
  nodeSelector: Labels;
  tolerations: readonly JsonObject[];
  affinity?: JsonObject;
  volumes: readonly (JsonObject & { name: string })[];
  volumeMounts: readonly { name: string; mountPath: string; readOnly?: boolean }[];
}

export interface RolloutSettings {
  /** The most parents in one wave. */
  maxWave: { count: number } | { share: number };
  /** How long a wave must have been Ready before the next begins. */
  soakMs: number;
  /** How long a member has to become Ready again. */
  deadlineMs: number;
  /** Each release begins paused. */
  paused: boolean;
}

/** A field of the function's own pod, such as `spec.nodeName`. */
export interface FieldValue {
  fieldRef: string;
}

/** One key of a Secret in the namespace where the function is installed. */
export interface SecretValue {
  secret: string;
  key: string;
  optional?: boolean;
}

export type Quantities = Readonly<Record<string, string | number>>;

/** A declared kind: by name, or with its apiVersion where two share a name. */
export type KindName = string | TypeRef;

export interface Context {
  /** Its spec is parsed by the function's schema. For `finalize`, an invalid spec is passed as stored. */
  parent: LiveObject;
  /** The parent's own children of a kind, as they are in the cluster. */
  live(kind: KindName): Promise<LiveObject[]>;
  get(kind: KindName, name: string, options?: { namespace?: string }): Promise<LiveObject | undefined>;
  list(kind: KindName, options?: LookupOptions): Promise<LiveObject[]>;
  /** Whether the live child exists, and would be restarted or recreated if this one were returned without `hold`. */
  wouldRestart(child: Child): Promise<boolean>;
  /** The values in the Secret `name`. Those that it lacks are generated and stored before this resolves. */
  once(name: string, generate: () => Record<string, string>, options?: OnceOptions): Promise<Record<string, string>>;
  now: Date;
  signal: AbortSignal;
}

/** What `effect` and `finalize` get beyond the context. The values of Secrets that they looked up are hidden. */
export interface Tools {
  /** Writes a line to the function's log, with the parent's name. */
  log(message: string): void;
  /** Makes a Kubernetes Event on the parent. */
  emit(event: AuthorEvent): void;
  /** For @kubernetes/client-node, as for exec, logs or eviction. It acts as the function's account: see `rbac`. */
  kubeConfig(): Promise<KubeConfig>;
}

export interface AuthorEvent {
  type?: 'Normal' | 'Warning';
  /** In CamelCase. */
  reason: string;
  message: string;
}

export interface LookupOptions {
  labels?: Labels;
  namespace?: string;
  /** For a kind that is declared with `anywhere`, or a parent that is cluster-scoped. */
  allNamespaces?: boolean;
}

export interface OnceOptions {
  /** `false` lets the Secret go with the parent. By default it stays, as the claims that may need it do. */
  retain?: boolean;
  /** Needed when the parent is cluster-scoped. */
  namespace?: string;
  type?: string;
  labels?: Labels;
  /** What to do when values that were stored have gone. By default the parent stalls until they are back. */
  ifLost?: 'regenerate' | 'stall';
}

export interface ChildOptions {
  /** Other children that must be ready before this one is created or changed. */
  after?: readonly (KubeObject | { kind: string; name: string; namespace?: string })[];
  /** Children that are no longer returned, and are pruned before this one is written instead of afterwards. */
  replaces?: ChildOptions['after'];
  /** The type of the condition that makes it ready, or a test of the live child. `() => true` leaves it out of readiness. */
  readyWhen?: string | ((live: LiveObject) => unknown);
  /** The children of a group fail alone, and are pruned alone. */
  group?: string;
  /** Neither pruned nor deleted with the parent. The default for claims, volumes, Namespaces and CRDs. */
  retain?: boolean;
  /** What to do when a retained claim that had a volume has gone. By default the parent stalls until it is back. */
  ifLost?: OnceOptions['ifLost'];
  /** Deleted and created again when an immutable field changes. */
  recreate?: boolean;
  /** What would restart the pods of the live child, or recreate it, is not written. All else is. */
  hold?: boolean;
  /** A Job that is never changed, and never run again under this name once it has finished. */
  runOnce?: boolean;
  /** Sets these fields on an existing object of a kind in `reads`, without owning it. */
  patch?: boolean;
  /** A workload that rolls when the content of a ConfigMap or Secret that it mounts changes. */
  rollOnChange?: boolean;
}

export interface Child extends KubeObject {
  stillpoint?: ChildOptions;
}

export interface Result {
  /** Left out, the children stay as they are ("not yet"). False, null and undefined entries are skipped. */
  children?: readonly (Child | false | null | undefined)[];
  /** Replaces the author's status fields, except those that `effect` returned. Left out, they stay. */
  status?: JsonObject;
  /** Replaces the verdict drawn from the children's readiness. */
  ready?: boolean;
  /** Why the parent is not ready, or what it waits for. */
  message?: string;
  conditions?: readonly AuthorCondition[];
  /** Refuses a change: the parent is Stalled with this message, and the children that are returned are still kept up. */
  stalled?: string | PermanentError | false;
  /** Objects as they were read, of kinds in `reads` that allow `delete`. */
  delete?: readonly LiveObject[];
  requeueAfter?: Duration;
  /** Runs again at this time, unless it is no later than `now`. */
  requeueAt?: Date;
}

export interface AuthorCondition extends Pick<Condition, 'type' | 'reason' | 'message'> {
  status: boolean | Condition['status'];
}

export interface EffectResult {
  /** Stored before `reconcile` runs, which finds it in `parent.status`. */
  status?: JsonObject;
  /** By the name of a Secret, the values that replace its own. They are stored before the status is. */
  secrets?: Readonly<Record<string, Readonly<Record<string, string>>>>;
  /** Reported and retried as a throw is, or at `requeueAfter`. It holds back neither `reconcile` nor a new spec. */
  failed?: string | false;
  /** Runs the effect again after this long. Otherwise it runs when the spec, or something that it read, changes. */
  requeueAfter?: Duration;
}

export interface AdmitResult {
  /** Stored in place of the spec that was sent. */
  spec?: JsonObject;
  /** Shown by kubectl. */
  warnings?: readonly string[];
}

export interface FinalizeResult {
  /** Not finished: call again after this long. */
  requeueAfter?: Duration;
  message?: string;
}
