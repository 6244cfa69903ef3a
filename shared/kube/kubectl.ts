// Commands that a message offers for pasting. Names in them may come from a user's spec.
import { groupOf, type ObjectRef } from './objects.ts';

/** The text as one word of a POSIX shell. */
export const shellWord = (text: string): string =>
  /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

const resourceOf = (ref: ObjectRef): string => [ref.kind.toLowerCase(), groupOf(ref)].filter(Boolean).join('.');

const command = (verb: string, subject: string[], namespace: string | undefined, rest: string[]): string =>
  `kubectl ${verb} ${[...subject, ...(namespace ? ['-n', namespace] : []), ...rest].map(shellWord).join(' ')}`;

/** @example kubectl('annotate', ref, 'team=data') */
export function kubectl(verb: string, ref: ObjectRef, ...rest: string[]): string {
  const resource = resourceOf(ref);
  // A name may begin with a hyphen, and must not pass for a flag.
  const subject = ref.name.startsWith('-') ? [`${resource}/${ref.name}`] : [resource, ref.name];
  return command(verb, subject, ref.namespace, rest);
}

/** One line for all. kubectl takes only one namespace at a time. */
export function kubectlOnAll(verb: string, refs: readonly ObjectRef[], ...rest: string[]): string {
  const subjectsIn = (namespace?: string): string[] =>
    refs.flatMap((ref) => (ref.namespace === namespace ? `${resourceOf(ref)}/${ref.name}` : []));
  const namespaces = [...new Set(refs.map(({ namespace }) => namespace))];
  return namespaces.map((namespace) => command(verb, subjectsIn(namespace), namespace, rest)).join(' && ');
}
