// The refusal to adopt existing objects, with the one command that allows it for all of them.
import { ADOPT_ANNOTATION } from '../../definition/names.ts';
import { PermanentError } from '../../definition/permanent-error.ts';
import { kubectl, kubectlOnAll } from '../../kube/kubectl.ts';
import { describe, qualifiedName } from '../../kube/objects.ts';
import type { ParentName } from '../parent/identity.ts';
import type { Marks } from './child.ts';

export const ADOPTION_REFUSED = 'AdoptionRefused';

const NAMED = 3;
// The command must fit into a condition's message whole.
const MAX_COMMAND_LENGTH = 6000;

export function adoptionRefusal(parent: ParentName, objects: readonly [Marks, ...Marks[]]): PermanentError {
  const [first, second] = objects;
  const words = [
    `${ADOPT_ANNOTATION}=${qualifiedName(parent)}`,
    ...(objects.some(({ adoptableBy }) => adoptableBy !== undefined) ? ['--overwrite'] : []),
  ];
  const when = "at the parent's next edit or sweep";
  const refusal = (message: string): PermanentError => new PermanentError(message, { reason: ADOPTION_REFUSED });
  if (!second) {
    const whose = first.parentName ? `belongs to ${first.parentName}` : "may be another application's";
    const command = kubectl('annotate', first.ref, ...words);
    return refusal(
      `${describe(first.ref)} already exists, and ${whose}. Use another name, or allow its adoption ${when}: ${command}`,
    );
  }

  // Whoever pastes the command must have been told of another parent's objects.
  const sorted = objects.toSorted((a, b) => Number(!a.parentName) - Number(!b.parentName));
  const named = sorted
    .slice(0, NAMED)
    .map(({ ref, parentName }) => describe(ref) + (parentName ? ` (which belongs to ${parentName})` : ''));
  const more = objects.length > NAMED ? [`${objects.length - NAMED} more`] : [];
  const refs = sorted.map(({ ref }) => ref);
  const commandFor = (count: number): string => kubectlOnAll('annotate', refs.slice(0, count), ...words);
  let count = refs.length;
  while (count > 1 && commandFor(count).length > MAX_COMMAND_LENGTH) count = Math.floor(count * 0.9);
  const which = count < refs.length ? `the adoption of the first ${count}` : 'their adoption';
  const all = [...named, ...more];
  return refusal(
    `${all.slice(0, -1).join(', ')} and ${all.at(-1)} already exist, and may be another application's. ` +
      `Use other names, or allow ${which} ${when}: ${commandFor(count)}`,
  );
}
