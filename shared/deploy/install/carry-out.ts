// Carries out a plan: apply in order, prune, wait, sweep.
import type { KubeClient } from '../../kube/client.ts';
import { describe, type KubeObject, refOf, sameKind } from '../../kube/objects.ts';
import { BROKER, CRD, DEPLOYMENT, isKnative, NAMESPACE, SERVICE, SINK_BINDING } from '../installed-kinds.ts';
import { usesServing } from '../manifests.ts';
import { isWebhookDeployment, webhooksServedBy } from '../webhook-objects.ts';
import { awaitAdapters, awaitBinding, proveDelivery } from './event-flow.ts';
import { causeSweep } from './first-sweep.ts';
import { type Goal, type InstallPlan, planInstall } from './install-plan.ts';
import { type InstallStep, objectOf, takeStep } from './steps.ts';
import { type WaitOptions, waitUntilReady } from './wait.ts';
import { proveReachable } from './webhook-call.ts';
import { answererOf, stopConverting, untilTrusted } from './webhook-order.ts';

export interface StepOptions extends WaitOptions {
  /** Reports each step, and takes none. */
  dryRun?: boolean;
  onStep(step: InstallStep): void;
  onWarning(message: string): void;
}

const ROUNDS = 3;

/** Returns the number of steps. `first` is a plan for `goal` that was just made. */
export async function carryOut(
  client: KubeClient,
  goal: Goal,
  first: InstallPlan,
  options: StepOptions,
): Promise<number> {
  const { installation, wanted } = first;
  for (const warning of first.warnings) options.onWarning(warning);
  for (const crd of first.stranded) {
    options.onProgress(`${options.dryRun ? 'would leave' : 'leaving'} only the stored version of ${crd.metadata.name}`);
    if (!options.dryRun) await stopConverting(client, crd);
  }
  if (options.dryRun) {
    for (const step of first.steps) options.onStep(step);
    if (first.sweep) options.onProgress('would start a sweep');
    return first.steps.length;
  }
  const reached = new Set<string>();
  const untilAnswering = async (deployment: KubeObject): Promise<void> => {
    if (reached.has(deployment.metadata.name)) return;
    await waitUntilReady(client, [refOf(deployment)], options);
    const doubt = await proveReachable(client, deployment, options);
    if (doubt) options.onWarning(doubt);
    reached.add(deployment.metadata.name);
  };
  // Another deploy may write the shared objects at the same time. Whichever plans last sees both sets of functions.
  let plan = first;
  for (let round = 1; plan.steps.length > 0 && round <= ROUNDS; round++) {
    await takeSteps(client, plan, options, untilAnswering);
    plan = await planInstall(client, goal);
  }
  for (const step of plan.steps) options.onWarning(`Something else keeps changing ${describe(refOf(objectOf(step)))}.`);
  const awaited = wanted.filter((object) => isKnative(object) || sameKind(object, DEPLOYMENT));
  await waitUntilReady(client, awaited.map(refOf), options);
  const touched = first.steps.map((step) => webhooksServedBy(objectOf(step)));
  for (const deployment of wanted.filter(isWebhookDeployment)) {
    if (touched.includes(webhooksServedBy(deployment))) await untilAnswering(deployment);
  }
  if (first.sweep || plan.sweep) {
    await awaitAdapters(client, wanted, installation, options);
    if (usesServing(goal.options)) await proveDelivery(client, goal.add, installation, options);
    options.onProgress('starting a sweep, for the objects that exist already');
    await causeSweep(client, installation, options);
  }
  return first.steps.length;
}

async function takeSteps(
  client: KubeClient,
  { steps, sweep, installation, wanted }: InstallPlan,
  options: StepOptions,
  untilAnswering: (deployment: KubeObject) => Promise<void>,
): Promise<void> {
  // As early as can be, so that no deploy can change something and then forget its sweep.
  let owed = sweep?.action === 'create' ? sweep : undefined;
  for (const step of steps) {
    const object = objectOf(step);
    if (owed && !sameKind(object, NAMESPACE)) {
      await takeStep(client, owed, installation);
      owed = undefined;
    }
    if (step.action === 'create' && sameKind(object, SERVICE)) await awaitBinding(client, object);
    const answerer = step.action !== 'delete' && answererOf(object, wanted);
    if (answerer) await untilAnswering(answerer);
    await takeStep(client, step, installation);
    options.onStep(step);
    const distrust = step.action !== 'delete' && (await untilTrusted(client, object));
    if (distrust) options.onWarning(distrust);
    // An adapter never watches a kind that is served late, and a Service gets no K_SINK until its Broker and binding are ready.
    const isNeededNext = step.action !== 'delete' && [CRD, BROKER, SINK_BINDING].some((kind) => sameKind(kind, object));
    if (isNeededNext) await waitUntilReady(client, [refOf(object)], options);
  }
}
