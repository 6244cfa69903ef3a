// TypeScript does not look for excess properties in what a callback returns, so a misspelt field would compile. These
// types compare the inferred return type with the expected one, and give each flaw as a sentence, or never.
import type { TypeRef } from '../../kube/objects.ts';
import type { Child, IsTyped, PatchWith } from './kinds.ts';

type List = readonly unknown[];
type IsAny<Type> = 0 extends 1 & Type ? true : false;
type IsNever<Type> = [Type] extends [never] ? true : false;
type IsSame<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
type IsSingle<Union, Member = Union> = Member extends unknown ? IsSame<Union, Member> : never;

type NameOf<Expected> = Expected extends string
  ? string extends Expected
    ? 'a string'
    : `'${Expected}'`
  : Expected extends number
    ? 'a number'
    : Expected extends boolean
      ? 'true or false'
      : Expected extends List
        ? 'a list'
        : 'an object';

type WrongType<Expected, Name extends string = NameOf<NonNullable<Expected>>> =
  IsSingle<Name> extends true ? ` must be ${Name}` : ' has the wrong type';

type Comparison = [path: string, actual: unknown, expected: unknown];

/**
 * Each flaw starts with its path: `.spec.replcas is not a known field`. It goes down one level at a time, in a tail
 * call, because plain recursion passes the compiler's depth limit inside a pod's affinity.
 */
export type Flaws<Actual, Expected> = Walk<['', Actual, Expected], never, []>;

type Walk<Pending, Found, Levels extends List> = true extends IsNever<Pending> | IsSame<Levels['length'], 20>
  ? Found & string
  : Step<Pending> extends infer Next
    ? Walk<Exclude<Next, string>, Found | Extract<Next, string>, [...Levels, 0]>
    : never;

/** Gives flaws, and the comparisons one level down. */
type Step<Pending> = Pending extends Comparison
  ? true extends IsAny<Pending[1]> | IsSame<Pending[1], Pending[2]>
    ? never
    : unknown extends Pending[2]
      ? never
      : Compare<Pending[0], Pending[1], Pending[2]>
  : never;

type Compare<Path extends string, Actual, Expected> = Actual extends List
  ? IsNever<Extract<Expected, List>> extends true
    ? `${Path}${WrongType<Expected>}`
    : [`${Path}[]`, Actual[number], Extract<Expected, List>[number]]
  : Actual extends object
    ? true extends IsNever<ShapesOf<Expected>> | IsSame<Actual, Date>
      ? `${Path}${WrongType<Expected>}`
      : CompareShapes<Path, Actual, ShapesOf<Expected>>
    : Actual extends Expected
      ? never
      : `${Path}${WrongValue<Actual, Expected>}`;

type Widened = ' may be none of its choices. Write `as const` after it';

/** A number is widened wherever it is written, so any may stand for a choice of numbers. */
type WrongValue<Actual, Expected> = Actual extends undefined
  ? ' may be undefined'
  : IsNever<Extract<Expected, Actual>> extends false
    ? Actual extends number
      ? never
      : Widened
    : [Actual, IsSingle<NonNullable<Expected>>, NonNullable<Expected>] extends [string, false, string]
      ? ` cannot be '${Actual & string}'`
      : WrongType<Expected>;

type ShapesOf<Expected> = Exclude<Extract<Expected, object>, List>;

/** It is enough to fit one of several shapes. */
type CompareShapes<Path extends string, Actual, Shapes> =
  IsSingle<Shapes> extends true
    ? CompareFields<Path, Actual, Shapes>
    : true extends (Shapes extends unknown ? IsNever<Flaws<Actual, Shapes>> : never)
      ? never
      : CompareFields<Path, Actual, Shapes>;

type CompareFields<Path extends string, Actual, Shape> = Shape extends unknown
  ?
      | { [Key in keyof Actual]-?: CompareField<Path, Key, Actual[Key], Shape> }[keyof Actual]
      | `${Path}.${Exclude<RequiredKeys<Shape>, keyof Actual> & string} is missing`
  : never;

// TypeScript gives each member of a union the others' keys, as `key?: undefined`.
type CompareField<Path extends string, Key, Value, Shape> = Key extends keyof Shape
  ? [`${Path}.${string extends Key ? '*' : Key & (string | number)}`, Value, Shape[Key]]
  : string extends Key
    ? never
    : [Value] extends [undefined]
      ? never
      : `${Path}.${Key & string} is not a known field`;

type RequiredKeys<Shape> = keyof {
  [Key in keyof Shape as Record<never, never> extends Pick<Shape, Key> ? never : Key]: 0;
};

type Without<Value, Keys> = { [Key in keyof Value as Exclude<Key, Keys>]: Value[Key] };

/** `{ ...Certificate, metadata }` brings all the keys of the constant along. */
type KindKeys<Actual> = keyof TypeRef | ('~fields' extends keyof Actual ? '~fields' | 'plural' | 'scope' : never);

/** In a const or a spread, TypeScript widens a value of an enum to string. That one is left to the API server. */
type FlawsAs<Actual, Type extends TypeRef> = Type extends unknown
  ? `${Type['kind']}${Exclude<
      Flaws<
        Without<Actual, KindKeys<Actual>>,
        Without<IsPatch<Actual> extends true ? PatchWith<Type, boolean> : Child<Type>, KindKeys<Actual>>
      >,
      `${string}${Widened}`
    >}`
  : never;

type IsPatch<Actual> = Actual extends { stillpoint: { patch: infer Flag } }
  ? true extends Flag
    ? true
    : false
  : false;

/** The flaws of one entry of `children`. */
export type ChildFlaws<Actual, Owned extends TypeRef, Patched extends TypeRef> =
  IsAny<Actual> extends true
    ? never
    : Actual extends false | null | undefined
      ? never
      : Actual extends TypeRef
        ? IsPatch<Actual> extends true
          ? KindFlaws<Actual, Patched, 'is not in reads with patch: true'>
          : KindFlaws<Actual, Owned, 'is not in owns'>
        : 'each child needs apiVersion and kind; only false, null and undefined are skipped';

type KindFlaws<
  Actual extends TypeRef,
  Allowed extends TypeRef,
  Refusal extends string,
  Name = Actual['kind'],
> = string extends Name
  ? WidenedFlaws<Actual, Allowed>
  : Name extends string
    ? IsNever<Matching<Allowed, Actual['apiVersion'], Name>> extends true
      ? `${Name}${string extends Actual['apiVersion'] ? '' : ` (${Actual['apiVersion']})`} ${Refusal}`
      : FlawsAs<Actual, Matching<Allowed, Actual['apiVersion'], Name>>
    : never;

type Matching<Allowed extends TypeRef, Version extends string, Name extends string> = Allowed extends unknown
  ? IsNever<Allowed['apiVersion'] & Version> extends true
    ? never
    : Name extends Allowed['kind']
      ? { apiVersion: Allowed['apiVersion'] & Version; kind: Name } & Pick<Allowed, '~fields' & keyof Allowed>
      : never
  : never;

/**
 * In a const, a helper or a spread, TypeScript widens `kind` to string. Such a child must have exactly the fields of
 * some typed kind that is allowed. A loose kind does not count, since anything would fit it.
 */
type WidenedFlaws<Actual, Allowed extends TypeRef> = string extends Allowed['kind']
  ? never
  : true extends Fits<Actual, Allowed>
    ? never
    : IsNever<NearMiss<Actual, Allowed>> extends true
      ? 'a child whose kind is typed as string fits no typed kind in owns. Write `as const` after its kind'
      : NearMiss<Actual, Allowed>;

type Fits<Actual, Type extends TypeRef> = Type extends unknown
  ? IsTyped<Type> extends true
    ? IsNever<FlawsAs<Actual, Type>>
    : false
  : never;

/** The flaw, for each kind from which the child differs in one way only. */
type NearMiss<Actual, Type extends TypeRef> = Type extends unknown
  ? IsSingle<FlawsAs<Actual, Type>> extends true
    ? `${Exclude<FlawsAs<Actual, Type>, `${Type['kind']}.spec is ${string}`>} (kind guessed from the fields)`
    : never
  : never;
