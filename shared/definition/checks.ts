// Checks of what an author wrote. They are not zod schemas, since the author's zod may be another copy than ours and a
// bundle should carry only one.
import { UsageError } from '../kube/errors.ts';
import { isRecord } from '../kube/json.ts';
import { didYouMean } from './spelling.ts';

/** Returns the value found at the path `at`, or throws an error that names the path. */
export type Check<Value> = (value: unknown, at: string) => Value;

type Checked<Shape> = { [Key in keyof Shape]: Shape[Key] extends Check<infer Value> ? Value : never };

export function refuse(at: string, problem: string): never {
  throw new UsageError(`${at || 'its argument'} ${problem}`);
}

/** Checks the argument of `caller`, and puts that name before a refusal. */
export function checkedBy<Value>(caller: string, check: Check<Value>, argument: unknown): Value {
  try {
    return check(argument, '');
  } catch (error) {
    throw error instanceof UsageError ? new UsageError(`${caller}: ${error.message}`) : error;
  }
}

function shown(value: unknown): string {
  if (value === undefined) return 'missing';
  if (Array.isArray(value)) return 'a list';
  if (typeof value === 'function') return 'a function';
  if (isRecord(value)) return 'an object';
  return typeof value === 'string' ? JSON.stringify(value) : String(value);
}

export const satisfying =
  <Value>(test: (value: unknown) => boolean, wanted: string): Check<Value> =>
  (value, at) =>
    test(value) ? (value as Value) : refuse(at, `is ${shown(value)}. Give ${wanted}.`);

export const matching = (pattern: RegExp, wanted: string): Check<string> =>
  satisfying((value) => typeof value === 'string' && pattern.test(value), wanted);

export const text = satisfying<string>((value) => typeof value === 'string', 'a string');

export const flag = satisfying<boolean>((value) => typeof value === 'boolean', 'true or false');

export const integerFrom = (least: number): Check<number> =>
  satisfying((value) => Number.isSafeInteger(value) && Number(value) >= least, `a whole number from ${least}`);

export const oneOf = <const Value extends string>(...values: Value[]): Check<Value> =>
  satisfying((value) => values.includes(value as Value), `one of ${values.join(', ')}`);

export const optional =
  <Value>(check: Check<Value>): Check<Value | undefined> =>
  (value, at) =>
    value === undefined ? undefined : check(value, at);

export const withDefault =
  <Value>(check: Check<Value>, fallback: unknown): Check<Value> =>
  (value, at) =>
    check(value === undefined ? fallback : value, at);

const list = satisfying<unknown[]>(Array.isArray, 'a list');
export const record = satisfying<Record<string, unknown>>(isRecord, 'an object');

/** Left out, the list is empty. */
export const listOf =
  <Item>(check: Check<Item>): Check<Item[]> =>
  (value = [], at) =>
    list(value, at).map((item, index) => check(item, `${at}[${index}]`));

/** Left out, the map is empty. */
export const mapOf =
  <Item>(check: Check<Item>, checkKey: Check<string> = text): Check<Record<string, Item>> =>
  (value = {}, at) =>
    Object.fromEntries(
      Object.entries(record(value, at)).map(([key, item]) => [
        checkKey(key, `a key of ${at}`),
        check(item, `${at}.${key}`),
      ]),
    );

export const fields =
  <Shape extends Record<string, Check<unknown>>>(shape: Shape): Check<Checked<Shape>> =>
  (value, at) => {
    const given = record(value, at);
    const known = Object.keys(shape);
    const pathOf = (key: string): string => (at ? `${at}.${key}` : key);
    const stray = Object.keys(given).find((key) => !known.includes(key));
    if (stray !== undefined) {
      refuse(pathOf(stray), `is unknown.${didYouMean(stray, known) || ` The choices are ${known.join(', ')}.`}`);
    }
    const entries = Object.entries(shape).map(([key, check]) => [key, check(given[key], pathOf(key))]);
    return Object.fromEntries(entries.filter(([, item]) => item !== undefined));
  };
