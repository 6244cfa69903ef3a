// A function that goes leaves its finalizers behind, and with them the chance to clean up later.
import { finalizerOf } from '../../definition/names.ts';
import type { KubeClient } from '../../kube/client.ts';
import { KubeError, MissingKindError } from '../../kube/errors.ts';
import { qualifiedName } from '../../kube/objects.ts';
import { functionsIn, type Member, type MemberFunction } from '../member.ts';

const MOST_NAMED = 5;

/** @param staying The names of the functions that go on running. */
export async function finalizerWarnings(
  client: KubeClient,
  members: readonly Member[],
  staying: readonly string[],
): Promise<string[]> {
  const warnings = members.flatMap((member) =>
    functionsIn(member)
      .filter(({ name }) => !staying.includes(name))
      .map((fn) => finalizerWarning(client, fn, member)),
  );
  return (await Promise.all(warnings)).filter((warning) => warning !== undefined);
}

async function finalizerWarning(
  client: KubeClient,
  { name, parent }: MemberFunction,
  { watchNamespaces }: Member,
): Promise<string | undefined> {
  const finalizer = finalizerOf(name);
  const waiting: string[] = [];
  try {
    for (const namespace of (parent.namespaced && watchNamespaces) || [undefined]) {
      for await (const page of client.pages(parent, { namespace })) {
        const held = page.filter(({ metadata }) => metadata.finalizers?.includes(finalizer));
        waiting.push(...held.map(({ metadata }) => qualifiedName(metadata)));
      }
    }
  } catch (error) {
    if (error instanceof MissingKindError) return undefined;
    if (error instanceof KubeError) return `Whether anything waits for ${finalizer} is unknown. ${error.message}`;
    throw error;
  }
  if (waiting.length === 0) return undefined;
  const more = waiting.length > MOST_NAMED ? ` and ${waiting.length - MOST_NAMED} more` : '';
  return (
    `The finalizer ${finalizer} stays on ${parent.kind} ${waiting.slice(0, MOST_NAMED).join(', ')}${more}. ` +
    `Deleting one will hang until ${name} is deployed again.`
  );
}
