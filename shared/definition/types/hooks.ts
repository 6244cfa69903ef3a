// What a function's hooks are given and may return, typed by what the function declares.
import type { Condition, TypeRef } from '../../kube/objects.ts';
import type { LookupOptions, OnceOptions, Tools, Result as UntypedResult } from '../definition.ts';
import type { Child, Live, LiveMetadata, Patch } from './kinds.ts';

/** A zod 4 schema. zod's own type would refuse one from another minor release than ours. */
export interface Schema {
  _zod: { input: unknown; output: unknown };
}

/** The part of a function that decides its types. Declared apart from `defineFunction`, it needs `as const`. */
export interface Declaration {
  resource: object;
  owns?: readonly TypeRef[];
  reads?: readonly TypeRef[];
}

export type Owned<D> = D extends { owns: readonly (infer Type extends TypeRef)[] } ? Type : never;
type Read<D> = D extends { reads: readonly (infer Type extends TypeRef)[] } ? Type : never;
export type Patched<D> = Extract<Read<D>, { patch: true }>;

/** The author's own status fields. Someone else's kind has none, unless it says `status: true`. */
type Status<Resource> = Resource extends { status: infer Given extends Schema }
  ? Partial<Given['_zod']['input']>
  : Resource extends TypeRef
    ? Resource extends { status: true }
      ? NonNullable<Patch<Resource> extends { status?: infer Fields } ? Fields & {} : never>
      : Record<never, never>
    : Record<string, unknown>;

type OwnStatus<Resource> = Status<Resource> & { observedGeneration?: number; conditions?: Condition[] };

/** The fields of an own kind as others see them, which zod has not parsed. */
export type StoredFields<Resource extends { spec: Schema }> = {
  spec: Resource['spec']['_zod']['input'];
  status?: OwnStatus<Resource>;
};

/**
 * The object that a function reconciles, with defaults filled in.
 *
 * @example const nameOf = (site: Parent<typeof resource>) => site.metadata.name;
 */
export type Parent<Resource> = Resource extends { spec: infer Spec extends Schema; kind: infer Name }
  ? {
      apiVersion: string;
      kind: Name;
      metadata: LiveMetadata & { generation: number } & (Resource extends { scope: 'Cluster' }
          ? unknown
          : { namespace: string });
      spec: Spec['_zod']['output'];
      status?: OwnStatus<Resource>;
    }
  : Live<Extract<Resource, TypeRef>>;

/** A declared kind: by name, or with its apiVersion where two share a name. */
type NameOf<Type extends TypeRef> = Type extends unknown ? Type['kind'] | Pick<Type, keyof TypeRef> : never;

type Named<Type extends TypeRef, Name> = Type extends unknown
  ? Name extends NameOf<Type>
    ? Live<Type>
    : never
  : never;

type Once = <Key extends string>(
  name: string,
  generate: () => Record<Key, string>,
  options?: OnceOptions,
) => Promise<Record<Key, string>>;

/** The argument of `effect` and `finalize`. */
export type EffectContext<D extends Declaration> = Context<D> & Tools;

/** The argument of `reconcile`. */
export type Context<D extends Declaration> = ContextOf<Parent<D['resource']>, Owned<D>, Owned<D> | Read<D>> & {};

// The compiler compares generic types by their arguments, and `reads: []` must equal no `reads` at all.
interface ContextOf<Given, Own extends TypeRef, Seen extends TypeRef> {
  /** For `finalize`, a spec that is invalid is passed as it is stored. */
  parent: Given;
  /** The parent's own children of a kind in `owns`, as they are in the cluster. */
  live<const Name extends NameOf<Own>>(kind: Name): Promise<Named<Own, Name>[]>;
  /** One object of a declared kind. The parent is reconciled again when it changes or arrives. */
  get<const Name extends NameOf<Seen>>(
    kind: Name,
    name: string,
    options?: { namespace?: string },
  ): Promise<Named<Seen, Name> | undefined>;
  /** The objects of a declared kind that have these labels. */
  list<const Name extends NameOf<Seen>>(kind: Name, options?: LookupOptions): Promise<Named<Seen, Name>[]>;
  /** Whether the live child exists, and would be restarted or recreated if this one were returned without `hold`. */
  wouldRestart(child: Open<TypeRef & { metadata: Open<{ name: string }> }>): Promise<boolean>;
  /** The values in the Secret `name`. Those that it lacks are generated and stored before this resolves. */
  once: 'Secret' extends Own['kind'] ? Once : (...refusal: 'once needs Secret in owns'[]) => never;
  /** Ask for `requeueAt` at the time when the result would next differ. */
  now: Date;
  /** Aborted when the function's timeout has passed. */
  signal: AbortSignal;
}

interface Requeue {
  /** Runs again after this long, such as `30s`, `5m` or `1h30m`. */
  requeueAfter?: string | undefined;
}

type Open<Fields> = Fields & { [field: string]: unknown };

type Deletable<Type extends TypeRef> = Open<Pick<Type, keyof TypeRef> & { metadata: Open<{ uid: string }> }>;

/** What `reconcile` returns. */
export interface Result<D extends Declaration>
  extends Requeue,
    Pick<UntypedResult, 'ready' | 'message' | 'conditions' | 'stalled'> {
  /** Runs again at this time, unless it is no later than `now`. */
  requeueAt?: Date | undefined;
  /** Left out, the children stay as they are ("not yet"). False, null and undefined entries are skipped. */
  children?: readonly (Child<Owned<D>> | Patch<Patched<D>> | false | null | undefined)[];
  /** Replaces the author's status fields, except those that `effect` returned. Left out, they stay. */
  status?: Status<D['resource']>;
  /** Objects as they were read, of kinds in `reads` that allow `delete`. */
  delete?: readonly Deletable<Extract<Read<D>, { delete: true }>>[];
}

export interface EffectResult<D extends Declaration> extends Requeue {
  /** Stored before `reconcile` runs, which finds it in `parent.status`. */
  status?: D['resource'] extends TypeRef ? Record<never, never> : Status<D['resource']>;
  /** By the name of a Secret, the values that replace its own. They are stored before the status is. */
  secrets?: 'Secret' extends Owned<D>['kind'] ? Record<string, Record<string, string>> : 'secrets needs Secret in owns';
  /** Reported and retried as a throw is, or at `requeueAfter`. It holds back neither `reconcile` nor a new spec. */
  failed?: string | false;
}

export interface FinalizeResult extends Requeue {
  /** What the deletion waits for. */
  message?: string;
}
