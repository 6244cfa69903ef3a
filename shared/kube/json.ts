export type JsonObject = Record<string, unknown>;

export type JsonPath = readonly (string | number)[];

export const isRecord = (value: unknown): value is JsonObject =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

export function valueAt(root: unknown, path: JsonPath): unknown {
  let value = root;
  for (const step of path) {
    if (typeof value !== 'object' || value === null || !Object.hasOwn(value, step)) return undefined;
    value = (value as JsonObject)[step];
  }
  return value;
}

/** The objects in a list that may be missing or malformed. */
export function recordsAt(root: unknown, path: JsonPath): JsonObject[] {
  const list = valueAt(root, path);
  return Array.isArray(list) ? list.filter(isRecord) : [];
}

export const toPointer = (path: JsonPath): string =>
  path.map((step) => `/${String(step).replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');

// Most strings need no escape, and finding that out is several times quicker than a call of JSON.stringify.
const quoted = (text: string): string => (/^[ !#-[\]-~]*$/.test(text) ? `"${text}"` : JSON.stringify(text));

/** JSON with sorted keys, so that equal values give equal text. */
export function canonicalJson(value: unknown): string {
  if (typeof value === 'string') return quoted(value);
  if (Array.isArray(value)) return `[${value.map(canonicalJson).join(',')}]`;
  if (!isRecord(value)) return JSON.stringify(value) ?? 'null';
  let members = '';
  for (const key of Object.keys(value).sort()) {
    if (value[key] !== undefined) members += `,${quoted(key)}:${canonicalJson(value[key])}`;
  }
  return `{${members.slice(1)}}`;
}

/** Whether `canonicalJson` would give the same text for both. */
export function sameJson(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (Array.isArray(a) && Array.isArray(b))
    return a.length === b.length && a.every((item, at) => sameJson(item, b[at]));
  if (!isRecord(a) || !isRecord(b)) return canonicalJson(a) === canonicalJson(b);
  const keys = definedKeys(a);
  const isShared = (key: string): boolean => Object.hasOwn(b, key) && b[key] !== undefined && sameJson(a[key], b[key]);
  return keys.length === definedKeys(b).length && keys.every(isShared);
}

const definedKeys = (record: JsonObject): string[] => Object.keys(record).filter((key) => record[key] !== undefined);

/** As Kubernetes writes a field: `spec.ports[0].name`, or `data[app.conf]`. */
export const formatPath = (path: JsonPath): string =>
  path
    .map((step) => (typeof step === 'string' && /^[\w-]+$/.test(step) ? `.${step}` : `[${step}]`))
    .join('')
    .replace(/^\./, '');

/** The reverse of `formatPath`. Indexes stay strings, since a map's key may be digits too. */
export const parsePath = (field: string): string[] =>
  [...field.matchAll(/\[([^\]]*)\]|[^.[\]]+/g)].map(([whole, bracketed]) => bracketed ?? whole);

/** The deepest nesting that a parent, a child or a status may have. */
export const MAX_DEPTH = 100;

export function isDeeperThan(value: unknown, levels: number): boolean {
  if (typeof value !== 'object' || value === null) return false;
  if (levels === 0) return true;
  for (const key in value) if (isDeeperThan((value as JsonObject)[key], levels - 1)) return true;
  return false;
}

/** Undefined for text that is not JSON. */
export function tryParseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** A copy with this value, or with none, at a path of keys. What is missing on the way is made only for a value. */
export function withValueAt<Root>(root: Root, [step, ...rest]: JsonPath, value: unknown): Root {
  if (step === undefined) return value as Root;
  if (value === undefined && valueAt(root, [step]) === undefined) return root;
  const { [step]: inner, ...others } = (root ?? {}) as JsonObject;
  const next = withValueAt(inner, rest, value);
  return (next === undefined ? others : { ...others, [step]: next }) as Root;
}
