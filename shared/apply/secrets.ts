import { isRecord } from '../kube/json.ts';
import { type KubeObject, kindKey, type TypeRef } from '../kube/objects.ts';

// Hiding "a" or "yes" would only garble the message, and show the value by where the gaps fall.
const SHORTEST_HIDDEN = 4;
const SHORTEST_LINE = 12;
const SHORTEST_EXCERPT = 8;

export const isSecret = (type: TypeRef): boolean => kindKey(type) === '/Secret';

export function decodeSecret({ data }: KubeObject): Record<string, string> {
  const entries = Object.entries(isRecord(data) ? data : {});
  return Object.fromEntries(entries.map(([key, value]) => [key, Buffer.from(String(value), 'base64').toString()]));
}

/** As stored, as an error would quote it, as it stands in a URL, and by the line. */
function spellingsOf(value: string): string[] {
  const lines = value.split('\n').flatMap((line) => (line.trim().length >= SHORTEST_LINE ? line.trim() : []));
  const spelt = [value.trim(), ...lines].flatMap((text) => [
    text,
    JSON.stringify(text).slice(1, -1),
    encodeURIComponent(text),
  ]);
  return [...spelt, Buffer.from(value).toString('base64')];
}

// They belong to the process, as its environment does, so that no message can be made without them.
const ownValues = new Set<string>();

/** Has `redact` hide these too, from now on. */
export function conceal(values: readonly string[]): void {
  for (const value of values) ownValues.add(value);
}

/** The text without the values of any Secret among the objects, the process's own, or a password in a URL. */
export function redact(text: string, objects: Iterable<KubeObject>): string {
  const all = [...objects];
  // A name is public, and a gap where one should be would say what the Secret holds.
  const names = new Set(all.flatMap(({ metadata }) => [metadata.name, metadata.namespace]));
  const secrets = all.filter(isSecret);
  const values = [...secrets.flatMap((secret) => Object.values(decodeSecret(secret))), ...ownValues]
    .flatMap(spellingsOf)
    // Bytes that are no text do not survive decoding.
    .concat(secrets.flatMap(({ data }) => Object.values(data ?? {}).map(String)))
    .filter((value) => value.length >= SHORTEST_HIDDEN && !names.has(value))
    .sort((a, b) => b.length - a.length);
  const hidden = values.reduce((result, value) => result.replaceAll(value, '***'), text);
  const isExcerpt = (quoted: string): boolean =>
    quoted.length >= SHORTEST_EXCERPT && !names.has(quoted) && values.some((value) => value.includes(quoted));
  return (
    hidden
      .replace(/(?<=:\/\/[^\s/:@]{0,256}:)[^\s/]+(?=@)/g, '***')
      // Older servers quote the JSON around a fault, cut at any byte, and so does JSON.parse.
      .replace(/, error found in #\d+ byte of .*\|\.\.\./s, '')
      .replace(/Unexpected token .* is not valid JSON/s, (words) =>
        values.length > 0 ? 'The text is not valid JSON' : words,
      )
      .replace(/(?<=["'`])[^"'`]+?(?=(\.{3}|…)?["'`])/g, (quoted) => (isExcerpt(quoted) ? '***' : quoted))
  );
}
