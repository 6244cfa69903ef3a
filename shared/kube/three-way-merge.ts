// A three-way merge of JSON. `base` is a lossy copy of `original`, and `edited` is that copy after a change.
import { canonicalJson, isRecord, type JsonObject, sameJson, valueAt } from './json.ts';

/** Past this many comparisons, the items of a list are paired by position alone. */
const MOST_COMPARISONS = 250_000;

export interface Loss {
  base?: unknown;
  original?: unknown;
}

/** Both values, without the fields in which they agree. `merge` needs no more. */
export function lossBetween(base: unknown, original: unknown): Loss | undefined {
  if (same(base, original)) return undefined;
  if (!isRecord(base) || !isRecord(original)) return { base, original };
  const losses = keysOf(base, original).map((key) => ({
    key,
    loss: lossBetween(valueAt(base, [key]), valueAt(original, [key])),
  }));
  const side = (name: keyof Loss): JsonObject => defined(losses.map(({ key, loss }) => [key, loss?.[name]]));
  return { base: side('base'), original: side('original') };
}

/** `original`, with the change from `base` to `edited`. */
export function merge(edited: unknown, { base, original }: Loss): unknown {
  if (same(edited, base)) return original;
  if (Array.isArray(edited) && Array.isArray(original) && Array.isArray(base))
    return mergeLists(edited, base, original);
  if (!isRecord(edited) || !isRecord(original)) return edited;
  const field = (key: string): unknown =>
    merge(valueAt(edited, [key]), { base: valueAt(base, [key]), original: valueAt(original, [key]) });
  return defined(keysOf(edited, original).map((key) => [key, field(key)]));
}

/** An item that `base` never showed stays ahead of the next one that is left, since order may matter. */
function mergeLists(edited: unknown[], base: unknown[], original: unknown[]): unknown[] {
  const inBase = new Map([...pairUp(edited, base)].filter(([index, at]) => !isReplacement(edited[index], base[at])));
  const inOriginal = pairUp(base, original);
  const shown = new Set(inOriginal.values());
  const left = new Set([...inBase.values()].map((at) => inOriginal.get(at)));
  const hiddenBefore = new Map<number, unknown[]>();
  const hidden: unknown[] = [];
  for (const [index, item] of original.entries()) {
    if (!shown.has(index)) hidden.push(item);
    else if (left.has(index)) hiddenBefore.set(index, hidden.splice(0));
  }
  const merged = edited.flatMap((item, index) => {
    const at = inBase.get(index) ?? -1;
    const source = inOriginal.get(at);
    if (source === undefined) return [item];
    return [...(hiddenBefore.get(source) ?? []), merge(item, { base: base[at], original: original[source] })];
  });
  return [...merged, ...hidden];
}

/** An item of another name inherits nothing, unless the name is all that changed. */
function isReplacement(item: unknown, before: unknown): boolean {
  if (!isRecord(item) || !isRecord(before) || item.name === undefined || before.name === undefined) return false;
  return !sameJson(item.name, before.name) && !sameJson({ ...item, name: before.name }, before);
}

/** For each index of `items`, that of the same item in `others`: an equal one, the most alike, or the one left over. */
function pairUp(items: unknown[], others: unknown[]): Map<number, number> {
  const pairs = new Map<number, number>();
  const free = new Set(others.keys());
  const pair = (index: number, other: number | undefined): void => {
    if (other !== undefined && !pairs.has(index) && free.delete(other)) pairs.set(index, other);
  };
  const unpaired = (): number[] => [...items.keys()].filter((index) => !pairs.has(index));

  const byText = new Map<string, number[]>();
  for (const other of [...free].reverse()) {
    const text = canonicalJson(others[other]);
    byText
      .set(text, byText.get(text) ?? [])
      .get(text)
      ?.push(other);
  }
  for (const [index, item] of items.entries()) pair(index, byText.get(canonicalJson(item))?.pop());

  const candidates = unpaired().length * free.size > MOST_COMPARISONS ? [] : unpaired();
  const scored = candidates.flatMap((index) =>
    [...free].map((other) => ({ index, other, score: likeness(items[index], others[other]) })),
  );
  for (const { index, other, score } of scored.sort((a, b) => b.score - a.score)) if (score > 0) pair(index, other);

  const [left, right] = [unpaired(), [...free]];
  if (left.length === right.length) for (const [at, index] of left.entries()) pair(index, right[at]);
  return pairs;
}

/** Where items have names, only those count. */
function likeness(a: unknown, b: unknown): number {
  if (!isRecord(a) || !isRecord(b)) return 0;
  if (a.name !== undefined && b.name !== undefined) return sameJson(a.name, b.name) ? Number.MAX_SAFE_INTEGER : 0;
  return Object.keys(a).filter((key) => sameJson(a[key], valueAt(b, [key]))).length;
}

/** A null is not a field that is left out. */
const same = (a: unknown, b: unknown): boolean => (a === undefined) === (b === undefined) && sameJson(a, b);

const keysOf = (a: JsonObject, b: JsonObject): string[] => [...new Set([...Object.keys(a), ...Object.keys(b)])];

const defined = (entries: [string, unknown][]): JsonObject =>
  Object.fromEntries(entries.filter(([, value]) => value !== undefined));
