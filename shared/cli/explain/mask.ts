import { isSecret, redact } from '../../apply/secrets.ts';
import { isRecord, type JsonPath } from '../../kube/json.ts';
import type { KubeObject, TypeRef } from '../../kube/objects.ts';
import type { Exposure } from './exposure.ts';

export const MASK = '***';

export interface Secrecy extends Exposure {
  /** The Secrets in play, whose values are also searched for as they are. */
  secrets: readonly KubeObject[];
  /** The value is an old one, which may hold a Secret that has changed or is not read any more. */
  isOld?: boolean;
}

/** For a webhook, which is shown no Secret but the object itself. */
export const withoutDecoys = (): Exposure => ({ harmless: new Set(), revealing: new Set(), isBlind: false });

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
// A user called "admin" must not turn the name "shop-admin" into "shop-***".
const NAMING_FIELD = /^(apiVersion|kind|name|namespace|labels|matchLabels|selector|image|\w+Name)$/;
// Only under these does `key` name something. Elsewhere it may be a private key, as in a Route's spec.tls.key.
const HOLDS_KEY_NAMES = /^(items|matchExpressions|tolerations|\w+Ref)$/;
// The padding of base64 belongs to its word.
const SEPARATOR = /((?:[\s:;,"'`&?@/(){}[\]]|=(?![=\s]|$))+)/;
const SHORTEST_WORD = 4;

/** A value at `path` in an object, without a Secret's data, and without anything that was made from that. */
export function masked(value: unknown, path: JsonPath, type: TypeRef, secrecy: Secrecy): unknown {
  if (Array.isArray(value)) return value.map((item, index) => masked(item, [...path, index], type, secrecy));
  if (isRecord(value)) {
    const entries = Object.entries(value).map(([key, item], index) => [
      isRevealingName(key, secrecy) ? `${MASK} (${index + 1})` : key,
      masked(item, [...path, key], type, secrecy),
    ]);
    return Object.fromEntries(entries);
  }
  if (typeof value === 'number') return secrecy.revealing.has(String(value)) ? MASK : value;
  if (typeof value !== 'string') return value;
  if (isSecret(type) && (path[0] === 'data' || path[0] === 'stringData' || path.includes(LAST_APPLIED))) return MASK;
  if (isName(path)) return isRevealingName(value, secrecy) ? MASK : value;
  const { harmless, revealing, isOld, secrets } = secrecy;
  const isHidden = (line: string): boolean => line !== '' && (isOld ? !harmless.has(line) : revealing.has(line));
  const lines = value.split('\n').map((line) => (isHidden(line) ? blurred(line, harmless) : line));
  return redact(lines.filter((line, index) => line !== MASK || lines[index - 1] !== MASK).join('\n'), secrets);
}

function isName(path: JsonPath): boolean {
  const passes = (pattern: RegExp): boolean => path.some((step) => pattern.test(String(step)));
  return path[0] !== 'data' && (passes(NAMING_FIELD) || (path.at(-1) === 'key' && passes(HOLDS_KEY_NAMES)));
}

/** With nothing to compare with, every name and key would count. */
const isRevealingName = (name: string, { revealing, isBlind }: Secrecy): boolean => !isBlind && revealing.has(name);

/** Keeps the words at the start and the end that the line shares with the harmless line most like it. */
function blurred(line: string, harmless: ReadonlySet<string>): string {
  const parts = line.split(SEPARATOR);
  let best = { start: 0, end: 0 };
  for (const other of harmless) {
    if (other[0] !== line[0] && other.at(-1) !== line.at(-1)) continue;
    const others = other.split(SEPARATOR);
    const start = sharedCount(parts, others);
    const end = sharedCount(parts.slice(start).reverse(), others.slice(start).reverse());
    if (start + end > best.start + best.end) best = { start, end };
  }
  return [...parts.slice(0, best.start), MASK, ...parts.slice(parts.length - best.end)].join('');
}

function sharedCount(parts: string[], others: string[]): number {
  const index = parts.findIndex((part, at) => part !== others[at]);
  return index < 0 ? parts.length : index;
}

/** A message may quote any part of a value, so it is masked by the word. */
export function maskedMessage(message: string, { harmless, revealing, secrets }: Secrecy): string {
  const wordsOf = (lines: Iterable<string>): Set<string> =>
    new Set([...lines].flatMap((line) => line.split(SEPARATOR)));
  const [known, suspect] = [wordsOf(harmless), wordsOf(revealing)];
  const isHidden = (word: string): boolean => word.length >= SHORTEST_WORD && suspect.has(word) && !known.has(word);
  const words = redact(message, secrets).split(SEPARATOR);
  return words.map((word) => (isHidden(word) ? MASK : word)).join('');
}

export const maskedPath = (path: JsonPath, secrecy: Secrecy): JsonPath =>
  path.map((step) => (typeof step === 'string' && isRevealingName(step.replace(/^name=/, ''), secrecy) ? MASK : step));

/** As a reader wants to see a child. The reference to a parent that may not exist yet has no true uid. */
export function shown(child: KubeObject, secrecy: Secrecy): KubeObject {
  const { apiVersion, kind, metadata, ...rest } = child;
  const others = metadata.ownerReferences?.filter(({ controller }) => !controller);
  const ownerReferences = others?.length ? others : undefined;
  const ordered = { apiVersion, kind, metadata: { ...metadata, ownerReferences }, ...rest };
  return masked(ordered, [], child, secrecy) as KubeObject;
}

export const BLIND_NOTE = 'It leaves out children when its Secrets hold other values, so all their values are masked.';
