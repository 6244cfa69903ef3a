import type { KubeClient } from '../kube/client.ts';
import { UsageError } from '../kube/errors.ts';
import { carryOut, type StepOptions } from './install/carry-out.ts';
import { survey } from './install/cluster-survey.ts';
import { type Goal, planInstall } from './install/install-plan.ts';
import { type InstallationOptions, installationOf } from './installation.ts';
import { functionsIn } from './member.ts';
import { operatorServedBy } from './webhook-objects.ts';

/** CRDs, the namespace, users' resources and their children all stay. Returns the number of changes. */
export async function undeploy(
  client: KubeClient,
  names: readonly string[],
  place: Pick<InstallationOptions, 'installation' | 'namespace'>,
  options: StepOptions,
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
  const plan = await planInstall(client, goal);

  if (hidden.length > 0) options.onWarning(`You may not list every ${hidden.join(', ')}, so some may be left behind.`);
  return carryOut(client, goal, plan, options);
}
