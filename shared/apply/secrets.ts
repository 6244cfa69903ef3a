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
function spellingsOf(secret: KubeObject): string[] {
  const plain = Object.values(decodeSecret(secret)).map((value) => value.trim());
  const lines = plain.flatMap((value) => value.split(/\s*\n\s*/)).filter((line) => line.length >= SHORTEST_LINE);
  const spelt = [...plain, ...lines].flatMap((value) => [
    value,
    JSON.stringify(value).slice(1, -1),
    encodeURIComponent(value),
  ]);
  return [...spelt, ...Object.values(secret.data ?? {}).map(String)];
}

/** The text without the values of any Secret among the objects. */
export function redact(text: string, objects: Iterable<KubeObject>): string {
  const all = [...objects];
  // A name is public, and a gap where one should be would say what the Secret holds.
  const names = new Set(all.flatMap(({ metadata }) => [metadata.name, metadata.namespace]));
  const values = all
    .filter(isSecret)
    .flatMap(spellingsOf)
    .filter((value) => value.length >= SHORTEST_HIDDEN && !names.has(value))
    .sort((a, b) => b.length - a.length);
  const hidden = values.reduce((result, value) => result.replaceAll(value, '***'), text);
  const isExcerpt = (quoted: string): boolean =>
    quoted.length >= SHORTEST_EXCERPT && !names.has(quoted) && values.some((value) => value.includes(quoted));
  return (
    hidden
      // Older servers quote the JSON around a fault, cut at any byte, and so does JSON.parse.
      .replace(/, error found in #\d+ byte of .*\|\.\.\./s, '')
      .replace(/Unexpected token .* is not valid JSON/s, (words) =>
        values.length > 0 ? 'The text is not valid JSON' : words,
      )
      .replace(/(?<=["'`])[^"'`]+?(?=(\.{3}|…)?["'`])/g, (quoted) => (isExcerpt(quoted) ? '***' : quoted))
  );
}
