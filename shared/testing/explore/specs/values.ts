// The values to try for one field.
import * as fc from 'fast-check';
import { canonicalJson, isRecord, type JsonObject, sameJson } from '../../../kube/json.ts';
import { embeddedValues, FORMATTED_STRINGS, stringsNamed, stringsOfFormat } from './known.ts';
import type { Scalar, Shape } from './shape.ts';

// Beyond these, a bound stands for "no limit", and a function that loops up to it would only hang.
const LARGEST_NUMBER = 100_000;
const LONGEST_STRING = 1024;
const PLAIN_STRINGS = 2;

const distinct = <Value>(values: Value[]): Value[] => [
  ...new Map(values.map((value) => [canonicalJson(value), value])).values(),
];

export class Values {
  /** Strings that were made up where the schema says too little. That the API server refuses one is no fault. */
  readonly guesses = new Set<string>();

  /** Unremarkable values, from which a required field or a new item is made. */
  plain(shape: Shape, current?: unknown): unknown[] {
    const made = embeddedValues(shape, current) ?? this.#made(shape, current);
    return distinct([...shape.examples, ...made]).filter(shape.accepts);
  }

  /** Those, and the ones at the edges. */
  all(shape: Shape, current: unknown): unknown[] {
    const edges = [...this.#edges(shape, current), ...(shape.isNullable ? [null] : [])];
    return distinct([...this.plain(shape, current), ...edges.filter(shape.accepts)]);
  }

  /** An item that shares as little as it can with these, since many lists take no name or port twice. */
  newItem(shape: Shape, items: readonly unknown[]): unknown {
    const resembles = (item: unknown, other: unknown): boolean =>
      isRecord(item) && isRecord(other) && Object.keys(item).some((key) => sameJson(item[key], other[key]));
    const unused = this.plain(shape).filter((item) => !items.some((other) => sameJson(item, other)));
    return unused.find((item) => !items.some((other) => resembles(item, other))) ?? unused.at(-1);
  }

  #made(shape: Shape, current: unknown): unknown[] {
    switch (shape.type) {
      case 'scalar':
        return this.#scalars(shape, current);
      case 'union':
        return shape.variants.flatMap((variant) => this.plain(variant, variant.accepts(current) ? current : undefined));
      case 'object':
        return [0, 1].map((turn) => this.#object(shape, shape.properties, turn));
      case 'list': {
        const items = this.plain(shape.item);
        return [0, 1].map((turn) => items.slice(turn, turn + Math.max(shape.least, 1)));
      }
      case 'map': {
        const items = shape.item.type === 'opaque' ? [this.#guess('one')] : this.plain(shape.item);
        const keys = items.length > 0 ? this.plain(shape.key) : [];
        return keys.map((key, turn) => ({ [String(key)]: items[turn % items.length] }));
      }
      case 'opaque':
        return [];
    }
  }

  /** With its required fields, and with an optional one too if a check asks for one. */
  #object(shape: Shape, properties: Record<string, Shape>, turn: number): JsonObject | undefined {
    const entryOf = ([key, field]: [string, Shape]): JsonObject => {
      const values = this.plain(field);
      return { [key]: values.length > 0 ? values[turn % values.length] : {} };
    };
    const fields = Object.entries(properties);
    const least: JsonObject = Object.assign({}, ...fields.filter(([, field]) => !field.isOptional).map(entryOf));
    if (shape.accepts(least)) return least;
    return fields.map((field) => ({ ...least, ...entryOf(field) })).find(shape.accepts) ?? least;
  }

  #scalars(shape: Scalar, current: unknown): unknown[] {
    const { type, enum: choices } = shape.limits;
    if (choices) return choices;
    if (type === 'boolean') return [true, false];
    if (type === 'string') return this.#strings(shape, current);
    const usual = usualNumber(shape, current);
    const step = Number(shape.limits.multipleOf ?? 1);
    return [usual, usual + step, usual * 2];
  }

  #strings(shape: Scalar, current: unknown): string[] {
    const word = shape.name
      .replace(/ key$/, '')
      .toLowerCase()
      .replace(/[^a-z]/g, '');
    const first = (texts: string[]): string[] =>
      [...new Set(texts)].filter((text) => text !== current && shape.accepts(text)).slice(0, PLAIN_STRINGS);
    const like = [current, ...shape.examples].flatMap((text) => (typeof text === 'string' ? bumped(text) : []));
    const words = [`${word}-one`, `${word}-two`, `${word}one`, `${word}two`, 'one', 'two'];
    const named = first([...stringsOfFormat(shape.limits.format), ...like.slice(0, 1), ...stringsNamed(shape.name)]);
    const isFreeForm = shape.patterns.length === 0 && !shape.limits.format;
    const plain = first(words);
    // A word that passes a pattern is what the pattern is there to allow.
    const guessed = [...named, ...(isFreeForm || plain.length === 0 ? plain : [])];
    const found = [...named, ...plain];
    const formatted = found.length < PLAIN_STRINGS ? first(FORMATTED_STRINGS) : [];
    const matching =
      found.length + formatted.length < PLAIN_STRINGS ? first(shape.patterns.flatMap(stringsMatching)) : [];
    for (const text of [...guessed, ...formatted, ...matching]) if (!shape.examples.includes(text)) this.#guess(text);
    return [...found, ...formatted, ...matching].slice(0, PLAIN_STRINGS);
  }

  #edges(shape: Shape, current: unknown): unknown[] {
    switch (shape.type) {
      case 'union':
        return shape.variants.flatMap((variant) => this.#edges(variant, current));
      case 'scalar':
        if (shape.limits.enum || shape.limits.type === 'boolean') return [];
        return shape.limits.type === 'string' ? this.#stringEdges(shape) : numberEdges(shape, current);
      case 'list': {
        const items = Array.isArray(current) ? current : this.plain(shape.item).slice(0, 1);
        const added = this.newItem(shape.item, items);
        return [[], items.slice(1), items.slice(0, -1), ...(added === undefined ? [] : [[...items, added]])];
      }
      case 'map': {
        const entries = Object.entries(isRecord(current) ? current : {});
        const grown = this.#made(shape, undefined).map((added) => ({ ...(added as object), ...(current as object) }));
        return [{}, Object.fromEntries(entries.slice(1)), ...grown];
      }
      case 'object':
        return [{}];
      case 'opaque':
        return [];
    }
  }

  #stringEdges({ limits: { minLength, maxLength }, patterns }: Scalar): string[] {
    const lengths = [minLength, maxLength].map(Number).filter((length) => length <= LONGEST_STRING);
    const edges = lengths.map((length) => 'x'.repeat(length));
    return [this.#guess(''), ...(patterns.length > 0 ? edges : edges.map((text) => this.#guess(text)))];
  }

  #guess(text: string): string {
    this.guesses.add(text);
    return text;
  }
}

/** With its last number one higher, which keeps a version, a quantity or an image what it is. */
function bumped(text: string): string[] {
  const next = text.replace(/\d+(?=\D*$)/, (digits) => String(Number(digits) + 1).padStart(digits.length, '0'));
  // It might be someone's real address.
  return next === text || /:\/\/|\d+(\.\d+){3}|^[\w-]+(\.[\w-]+)*\.[a-z]{2,}(:\d+)?$/.test(text) ? [] : [next];
}

function stringsMatching(pattern: RegExp): string[] {
  try {
    return fc.sample(fc.stringMatching(pattern, { size: 'xsmall' }), { seed: 1, numRuns: 20 });
  } catch {
    // It has a lookaround, or a flag that fast-check does not take.
    return [];
  }
}

function boundsOf({ limits }: Scalar): [least: number, most: number] {
  const step = limits.type === 'integer' ? 1 : 0.001;
  return [
    Number(limits.minimum ?? -Infinity) + (limits.exclusiveMinimum ? step : 0),
    Number(limits.maximum ?? Infinity) - (limits.exclusiveMaximum ? step : 0),
  ];
}

function usualNumber(shape: Scalar, current: unknown): number {
  const given = [current, ...shape.examples].find((value) => typeof value === 'number');
  const [least, most] = boundsOf(shape);
  const step = Number(shape.limits.multipleOf ?? 1);
  const usual = Math.max(/port$/i.test(shape.name) ? 7070 : 2, least);
  return given ?? Math.min(Math.ceil(usual / step) * step, most);
}

function numberEdges(shape: Scalar, current: unknown): number[] {
  const half = usualNumber(shape, current) / 2;
  const bounds = boundsOf(shape).filter((bound) => Math.abs(bound) <= LARGEST_NUMBER);
  return [shape.limits.type === 'integer' ? Math.floor(half) : half, 0, ...bounds];
}
