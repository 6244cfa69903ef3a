// A function as its author writes it.
import type { Labels } from '../../kube/labels.ts';
import type { TypeRef } from '../../kube/objects.ts';
import type { OwnResource, PolicyRule, Settings } from '../definition.ts';
import type { Duration } from '../duration.ts';
import type { ChildFlaws, Flaws } from './flaws.ts';
import type {
  Context,
  Declaration,
  EffectContext,
  EffectResult,
  FinalizeResult,
  Owned,
  Parent,
  Patched,
  Result,
  Schema,
} from './hooks.ts';
import type { Container, IsTyped, Live, PodSpec } from './kinds.ts';

interface Location {
  /** Needed when it is not the regular English plural. */
  plural?: string;
  /** A built-in kind's own, and otherwise Namespaced. */
  scope?: 'Namespaced' | 'Cluster';
}

type Extras = 'shortNames' | 'categories' | 'description' | 'columns' | 'rules' | 'scale' | 'alsoServed';

export type ResourceInput =
  | (Pick<OwnResource, 'group' | 'version' | 'kind'> & { spec: Schema; status?: Schema; nameSchema?: Schema } & Partial<
        Pick<OwnResource, Extras>
      > &
      Location)
  | (TypeRef & Location & { labels?: Labels; status?: boolean });

/** Types the argument of `when`. The resource itself cannot be inferred before that is known, but its other keys can. */
export type Chooser<Given> = { [Key in keyof Given]: Key extends 'when' | 'versions' ? unknown : Given[Key] } & {
  /** Chooses the parents among someone else's kind. The others are never touched. */
  when?(object: Parent<NoInfer<Given>>): unknown;
};

export interface OwnedInput extends TypeRef, Location {
  /** Lets a namespaced parent reach other namespaces, or a cluster-scoped kind. */
  anywhere?: boolean;
}

export interface ReadInput extends OwnedInput {
  /** Only objects with these labels are watched and seen. */
  labels?: Labels;
  /** False, or the labels of the only objects that wake the function. The sweep still notices a change of the others. */
  watch?: boolean | Labels;
  /** Allows children with `stillpoint: { patch: true }`. */
  patch?: boolean;
  /** Allows these objects in the result's `delete`. */
  delete?: boolean;
}

/**
 * Where this is expected, the compiler keeps `'Service'` and `true` from widening to string and boolean. Numbers must
 * widen, or `reduce(…, 0)` would have the type `0`. The two kinds of string are there because any `kind` must fit one.
 */
type Literals =
  Capitalize<string> | Uncapitalize<string> | number | boolean | readonly Literals[] | { [key: string]: Literals };

/** Takes any answer, since `Verdicts` has better words for a wrong one. `Expected` is there for editors to complete. */
// biome-ignore lint/suspicious/noConfusingVoidType: a hook without a return statement returns void
export type HookReturn<Expected> = Expected | Literals | NonNullable<unknown> | null | undefined | void;

/** No result has this shape. It gives the argument of a `readyWhen` its type, which a constraint cannot. */
interface ReadinessTests<Type extends TypeRef> {
  children: readonly (
    | (Type extends unknown ? { kind: Type['kind']; stillpoint: { readyWhen(live: Live<Type>): unknown } } : never)
    // The compiler does not look for the kind inside a spread, so such a child may be of any.
    | { kind?: undefined; stillpoint: { readyWhen(live: Merged<Live<TypedIfAny<Type>>>): unknown } }
  )[];
  never: never;
}

/** A loose kind would make every field unknown. */
type TypedIfAny<Type> = [Typed<Type>] extends [never] ? Type : Typed<Type>;
type Typed<Type> = Type extends unknown ? (IsTyped<Type> extends true ? Type : never) : never;
type KeysOfAny<Union> = Union extends unknown ? keyof Union : never;
type FieldOfAny<Union, Key> = Union extends unknown ? (Key extends keyof Union ? Union[Key] : undefined) : never;
type Objects<Union> = Exclude<Extract<Union, object>, readonly unknown[]>;

/** One type with the fields of all in a union. Those that some lack may be undefined. */
type Merged<Union> = unknown extends Union
  ? unknown
  : [Objects<Union>] extends [never]
    ? Union
    : Exclude<Union, Objects<Union>> | { [Key in KeysOfAny<Objects<Union>>]: Merged<FieldOfAny<Objects<Union>, Key>> };

type Hook<Given, Returned> = (context: Given) => Returned | Promise<Returned>;

export interface FunctionInput<D extends Declaration, Reconciled, Effected, Finalized> {
  /** Names the function's Service, label and field manager. Changing it makes another function. */
  name: string;
  /** Turns a parent into its children. It may run at any time, any number of times, so it changes nothing itself. */
  reconcile: Hook<Context<D>, Reconciled | ReadinessTests<Owned<D> | Patched<D>>>;
  /** Changes something outside the cluster. It runs before `reconcile`, under a Lease, and never in a preview. */
  effect?: Hook<EffectContext<D>, Effected>;
  /** Cleans up before the parent goes. */
  finalize?: Hook<EffectContext<D>, Finalized>;
  /** Rights beyond those that follow from `owns` and `reads`, such as `bind`. */
  rbac?: readonly PolicyRule[];
  settings?: SettingsInput;
}

type PodFields = Pick<PodSpec, 'tolerations' | 'affinity' | 'volumes'> & Pick<Container, 'volumeMounts'>;

export type SettingsInput = Partial<Omit<Settings, 'timeoutMs' | 'sweepIntervalMs' | 'rollout' | keyof PodFields>> &
  PodFields & { timeout?: Duration; sweepInterval?: Duration; rollout?: RolloutInput | false };

interface RolloutInput {
  /** A number of parents, or a share such as `25%`. */
  maxWave?: number | string;
  soak?: Duration;
  deadline?: Duration;
  paused?: boolean;
}

export type ResultFlaws<Actual, Expected> = `result${Flaws<Exclude<Actual, void>, Expected | undefined>}`;

type ReconcileFlaws<Actual, D extends Declaration> =
  | ResultFlaws<
      Actual,
      Omit<Result<D>, 'children' | 'requeueAt'> & { children?: readonly unknown[]; requeueAt?: unknown }
    >
  | (Actual extends { children?: readonly (infer Entry)[] | undefined }
      ? unknown extends Entry
        ? never
        : ChildFlaws<Entry, Owned<D>, Patched<D>>
      : never);

/** No hook has this property, so the compiler reports the hook and quotes the flaw. */
export type CompileCheck<Name extends string, Found> = [Found] extends [never]
  ? unknown
  : { [Key in Name]: { mistake: `${Found & string}` } };

export type Verdicts<D extends Declaration, Reconciled, Effected, Finalized> = CompileCheck<
  'reconcile',
  ReconcileFlaws<Reconciled, D>
> &
  CompileCheck<'effect', ResultFlaws<Effected, EffectResult<D>>> &
  CompileCheck<'finalize', ResultFlaws<Finalized, FinalizeResult>>;
