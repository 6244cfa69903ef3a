// What differs between two runs of the same story is no finding: an allocated address, an id, a digest of the namespace.
// It is learnt as narrowly as it shows, so that the rest of a file with one such line is still compared.
import { canonicalJson, isRecord, type JsonObject, type JsonPath, sameJson, toPointer } from '../../kube/json.ts';
import { remembered } from '../../kube/remembered.ts';

/** Stands for any text that begins and ends so. */
interface Template {
  start: string;
  end: string;
}

const ANY = '*';

export class Noise {
  /** Each is by the path of a value. */
  readonly #values = new Set<string>();
  readonly #lines = new Map<string, Template[]>();
  readonly #keys = new Map<string, Template[]>();

  learn(one: unknown, other: unknown, path: JsonPath = []): void {
    if (sameJson(one, other)) return;
    if (isRecord(one) && isRecord(other)) this.#learnFields(one, other, path);
    else if (Array.isArray(one) && Array.isArray(other) && one.length === other.length)
      for (const [index, item] of one.entries()) this.learn(item, other[index], [...path, index]);
    else if (typeof one === 'string' && typeof other === 'string') this.#learnLines(one, other, path);
    else this.#values.add(toPointer(path));
  }

  masked(value: unknown, path: JsonPath = []): unknown {
    const pointer = toPointer(path);
    if (this.#values.has(pointer)) return undefined;
    if (Array.isArray(value)) return value.map((item, index) => this.masked(item, [...path, index]));
    if (isRecord(value)) return this.#maskedFields(value, path);
    const templates = this.#lines.get(pointer);
    if (typeof value !== 'string' || !templates) return value;
    const lines = value.split('\n').map((line) => generalized(line, templates));
    return lines.filter((line, index) => line !== lines[index - 1] || !line.includes(ANY)).join('\n');
  }

  #learnFields(one: JsonObject, other: JsonObject, path: JsonPath): void {
    const onlyIn = (record: JsonObject, not: JsonObject): string[] =>
      Object.keys(record).filter((key) => !Object.hasOwn(not, key));
    const [ours, theirs] = [onlyIn(one, other), onlyIn(other, one)];
    const pairs = Object.keys(one).flatMap((key) => (Object.hasOwn(other, key) ? [[key, key] as const] : []));
    if (ours.length === theirs.length) pairs.push(...ours.map((key, index) => [key, theirs[index] ?? ''] as const));
    else for (const key of [...ours, ...theirs]) this.#values.add(toPointer([...path, key]));
    for (const [key, twin] of pairs) {
      const templates = remembered(this.#keys, toPointer(path), () => []);
      if (key !== twin) templates.push(templateOf(key, twin));
      this.learn(one[key], other[twin], [...path, generalized(key, templates)]);
    }
  }

  #learnLines(one: string, other: string, path: JsonPath): void {
    const [ours, theirs] = [one.split('\n'), other.split('\n')];
    const onlyIn = (lines: string[], not: string[]): string[] => lines.filter((line) => !not.includes(line));
    const [changed, into] = [onlyIn(ours, theirs), onlyIn(theirs, ours)];
    if (changed.length === 0 || changed.length !== into.length) this.#values.add(toPointer(path));
    else
      remembered(this.#lines, toPointer(path), () => []).push(
        ...changed.map((line, index) => templateOf(line, into[index] ?? '')),
      );
  }

  /** Keys that stand for the same are numbered, so that one too many still shows. */
  #maskedFields(record: JsonObject, path: JsonPath): JsonObject {
    const templates = this.#keys.get(toPointer(path)) ?? [];
    const groups = new Map<string, unknown[]>();
    for (const [key, value] of Object.entries(record)) {
      const name = generalized(key, templates);
      remembered(groups, name, () => []).push(this.masked(value, [...path, name]));
    }
    const entries = [...groups].flatMap(([name, values]) =>
      values
        .toSorted((a, b) => (canonicalJson(a) < canonicalJson(b) ? -1 : 1))
        .map((value, index) => [index > 0 ? `${name} (${index + 1})` : name, value]),
    );
    return Object.fromEntries(entries);
  }
}

/** What two texts share at each end, in whole words. A dotted number is one word, since two addresses may begin alike. */
function templateOf(one: string, other: string): Template {
  const [ours = [], theirs = []] = [one, other].map((text) => text.match(/\d+(\.\d+)+|[a-z0-9+_]+|./gis) ?? []);
  const shared = (words: string[], others: string[]): string[] => {
    const index = words.findIndex((word, at) => word !== others[at]);
    return index < 0 ? words : words.slice(0, index);
  };
  const start = shared(ours, theirs);
  const end = shared(ours.slice(start.length).reverse(), theirs.slice(start.length).reverse());
  return { start: start.join(''), end: end.reverse().join('') };
}

/** By the widest template that fits, so that a narrow one from a chance likeness does not set two texts apart. */
function generalized(text: string, templates: readonly Template[]): string {
  const [widest] = templates
    .filter(({ start, end }) => text.startsWith(start) && text.endsWith(end))
    .map(({ start, end }) => start + ANY + end)
    .sort((a, b) => a.length - b.length);
  return widest ?? text;
}
