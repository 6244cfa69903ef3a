// Commands that a message offers for pasting. Names in them may come from a user's spec.
import { groupOf, type ObjectRef } from './objects.ts';

/** The text as one word of a POSIX shell. */
export const shellWord = (text: string): string =>
  /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

/** @example kubectl('annotate', ref, 'team=data') */
export function kubectl(verb: string, ref: ObjectRef, ...rest: string[]): string {
  const resource = [ref.kind.toLowerCase(), groupOf(ref)].filter(Boolean).join('.');
  // A name may begin with a hyphen, and must not pass for a flag.
  const subject = ref.name.startsWith('-') ? [`${resource}/${ref.name}`] : [resource, ref.name];
  const where = ref.namespace ? ['-n', ref.namespace] : [];
  return `kubectl ${verb} ${[...subject, ...where, ...rest].map(shellWord).join(' ')}`;
}
