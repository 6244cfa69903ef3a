import { finalizerOf } from '../definition/names.ts';
import type { KubeClient } from '../kube/client.ts';
import { KubeError, MissingKindError, UsageError } from '../kube/errors.ts';
import { qualifiedName } from '../kube/objects.ts';
import { type InstallationOptions, installationOf } from './installation.ts';
import { functionsIn, type Member, type MemberFunction } from './member.ts';
import { type Goal, planRollout } from './rollout/plan.ts';
import { type RolloutOptions, rollOut } from './rollout/roll-out.ts';
import { survey } from './rollout/survey.ts';
import { operatorServedBy } from './webhooks.ts';

const MOST_NAMED = 5;

/** CRDs, the namespace, users' resources and their children all stay. Returns the number of changes. */
export async function undeploy(
  client: KubeClient,
  names: readonly string[],
  place: Pick<InstallationOptions, 'installation' | 'namespace'>,
  options: RolloutOptions,
): Promise<number> {
  const installation = installationOf(place);
  const { objects, members, hidden } = await survey(client, installation);
  const installed = [...new Set(objects.flatMap((object) => operatorServedBy(object) ?? []))].sort();
  const unknown = names.find((name) => !installed.includes(name));
  // With no function left, what remains is the shared part of an undeploy that was cut short.
  if (unknown !== undefined && (installed.length > 0 || objects.length === 0)) {
    const where = `the installation "${installation.name}" in the namespace ${installation.namespace}`;
    const host = members.find((member) => functionsIn(member).some(({ name }) => name === unknown))?.name;
    if (host)
      throw new UsageError(`${unknown} runs in the operator ${host}. Deploy ${host} without it, or undeploy ${host}.`);
    throw new UsageError(`${unknown} is not part of ${where}. Its functions: ${installed.join(', ') || 'none'}.`);
  }
  const goal: Goal = { add: [], remove: names, options: place };
  const plan = await planRollout(client, goal);

  if (hidden.length > 0) options.onWarning(`You may not list every ${hidden.join(', ')}, so some may be left behind.`);
  for (const member of members.filter(({ name }) => names.includes(name))) {
    for (const fn of functionsIn(member)) {
      const warning = await finalizerWarning(client, fn, member);
      if (warning) options.onWarning(warning);
    }
  }
  return rollOut(client, goal, plan, options);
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
    `Deleting one will hang until ${name} is deployed again, or you remove the finalizer and skip its clean-up.`
  );
}
