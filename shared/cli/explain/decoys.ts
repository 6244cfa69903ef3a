// Stand-ins for the values of Secrets.
import { generateKeyPairSync, hash } from 'node:crypto';
import { isRecord, tryParseJson } from '../../kube/json.ts';

export type Decoy = (value: string) => string;

const CERTIFICATES = /^(\s*-----BEGIN CERTIFICATE-----[\s\w+/=]+-----END CERTIFICATE-----)+\s*$/;
const ALPHABETS = ['0123456789', 'abcdefghijklmnopqrstuvwxyz', 'ABCDEFGHIJKLMNOPQRSTUVWXYZ'];

/** Has nothing in common with the value. A certificate stays, since it is public, and functions parse it. */
export const unrelated: Decoy = (value) => (CERTIFICATES.test(value) ? value : hash('sha256', value));

/** For a function that parses or checks the value: it keeps its length, its punctuation and the keys of its JSON. */
export const lookalike: Decoy = (value) => {
  if (CERTIFICATES.test(value)) return value;
  if (value.startsWith('-----BEGIN PRIVATE KEY-----'))
    return String(
      generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ type: 'pkcs8', format: 'pem' }),
    );
  if (!isRecord(tryParseJson(value))) return shifted(value);
  return JSON.stringify(JSON.parse(value, (_, item) => (typeof item === 'string' ? shifted(item) : item)));
};

const shifted = (text: string): string =>
  text.replace(/[\p{L}\p{N}]/gu, (character) => {
    const alphabet = ALPHABETS.find((each) => each.includes(character));
    return alphabet?.[(alphabet.indexOf(character) + 1) % alphabet.length] ?? 'x';
  });
