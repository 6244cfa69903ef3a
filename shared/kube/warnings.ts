// The API server's Warning headers, which tell of deprecated APIs, dropped fields, and policies that only warn.
import type { ApiRequest, RequestScope } from './transport.ts';

// A warning may name its object, so there is no end to the distinct ones.
const MOST_WARNINGS = 200;

/** Several headers arrive joined by commas. */
export const warningsIn = (header = ''): string[] =>
  [...header.matchAll(/299 \S+ "((?:[^"\\]|\\.)*)"/g)].map(([, text = '']) =>
    Buffer.from(text.replace(/\\(.)/g, '$1'), 'latin1').toString(),
  );

/** Says each distinct warning once, with the request that first drew it. */
export function onceEach(say: (message: string) => void): NonNullable<RequestScope['warn']> {
  const said = new Set<string>();
  return (warning, request) => {
    const text = isOfSecret(request) ? "its words are left out, as they may hold a Secret's value" : warning;
    if (said.has(text) || said.size > MOST_WARNINGS) return;
    said.add(text);
    const purpose = request.purpose ?? `${request.method} ${request.path}`;
    if (said.size > MOST_WARNINGS) say('The API server has further warnings, which are left out.');
    else say(`Asked to ${purpose}, the API server warns: ${text.replace(/\p{Cc}+/gu, ' ')}`);
  };
}

/** A webhook writes what it likes, and may quote the object. */
const isOfSecret = ({ path }: ApiRequest): boolean => /^\/api\/v1\/namespaces\/[^/]+\/secrets/.test(path);
