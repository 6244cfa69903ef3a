import { hasFunctions, type OperatorDefinition } from '../definition/operator.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Image } from './image.ts';
import { carryOut, type StepOptions } from './install/carry-out.ts';
import { requireFeatures, requireKnative } from './install/cluster-survey.ts';
import { type Goal, planInstall } from './install/install-plan.ts';
import { type ManifestOptions, usesServing } from './manifests.ts';
import { usesKnative } from './member.ts';

export interface Deployable {
  operator: OperatorDefinition;
  /** Left out for one that runs outside the cluster. */
  image?(): Promise<Image>;
}

/** Nothing is pushed or written until every check has passed. Returns the number of changes. */
export async function deploy(
  client: KubeClient,
  deployables: readonly Deployable[],
  manifestOptions: ManifestOptions,
  options: StepOptions,
): Promise<number> {
  const operators = deployables.map(({ operator }) => operator);
  // Webhooks alone need no Knative, whatever the target.
  const working = operators.filter(hasFunctions);
  if (usesKnative(manifestOptions) && working.length > 0) {
    await requireKnative(client, { serving: usesServing(manifestOptions) });
    for (const warning of await requireFeatures(client, working, manifestOptions)) options.onWarning(warning);
  }
  const built = await Promise.all(
    deployables.map(async ({ operator, image }) => ({ name: operator.name, image: await image?.() })),
  );
  const images = new Map(built.flatMap(({ name, image }) => (image ? [[name, image.reference]] : [])));
  const goal: Goal = { add: operators, remove: [], options: { ...manifestOptions, images } };
  const plan = await planInstall(client, goal);

  const unpushed = built.flatMap(({ name, image }) => (image && !image.isPushed ? [{ name, image }] : []));
  for (const { name, image } of unpushed) {
    options.onProgress(`${options.dryRun ? 'would push' : 'pushing'} ${image.reference}`);
    if (!options.dryRun) images.set(name, await image.push());
  }
  const isCurrent = options.dryRun || unpushed.length === 0;
  return carryOut(client, goal, isCurrent ? plan : await planInstall(client, goal), options);
}
