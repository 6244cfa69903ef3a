// What it takes to add operators to an installation, or to remove some, while the others keep working.
import { functionsOf, hasFunctions, type OperatorDefinition } from '../../definition/operator.ts';
import { servedVersions } from '../../definition/versions.ts';
import type { KubeClient } from '../../kube/client.ts';
import { hasCode, UsageError } from '../../kube/errors.ts';
import { sameJson } from '../../kube/json.ts';
import {
  describe,
  type KubeObject,
  type LiveObject,
  type ObjectRef,
  objectKey,
  refOf,
  sameKind,
  type TypeRef,
} from '../../kube/objects.ts';
import { type Installation, installationOf } from '../installation.ts';
import { ACCOUNT, BROKER, isKnative, NAMESPACE, POLICY, SERVICE } from '../installed-kinds.ts';
import { byInstallOrder, type ManifestOptions, manifestsOf } from '../manifests.ts';
import { functionsIn, type Member, usesKnative } from '../member.ts';
import { watchesOf } from '../watches.ts';
import { isWebhookDeployment, operatorServedBy, webhookPortOf, webhooksServedBy } from '../webhook-objects.ts';
import { servedKey, servedKinds, survey } from './cluster-survey.ts';
import { finalizerWarnings } from './finalizers.ts';
import { firstSweepSource } from './first-sweep.ts';
import { requireRights } from './rights.ts';
import { refuseRivals } from './rivals.ts';
import { leavingRolloutStates } from './rollout-states.ts';
import { type InstallStep, objectOf, planStep } from './steps.ts';
import { stageOf, strandedCrds } from './webhook-order.ts';

export interface Goal {
  add: readonly OperatorDefinition[];
  remove: readonly string[];
  options: ManifestOptions;
}

export interface InstallPlan {
  installation: Installation;
  /** All that should exist afterwards, of the operators that are added and of what is shared. */
  wanted: KubeObject[];
  /** Without those that change nothing. */
  steps: InstallStep[];
  /** CRDs whose conversion webhook is about to go. */
  stranded: LiveObject[];
  /** Set if a sweep is owed: the creation of its source, or `none` if an earlier deploy left it there. */
  sweep?: InstallStep;
  warnings: string[];
}

const keyOf = (object: KubeObject): string => objectKey(refOf(object));

/** Writes nothing, and refuses whatever can be foreseen to fail or to do harm. */
export async function planInstall(client: KubeClient, { add, remove, options }: Goal): Promise<InstallPlan> {
  const installation = installationOf(options);
  const installed = await survey(client, installation);
  const touched = [...add.map(({ name }) => name), ...replacedBy(add, installed.members), ...remove];
  const others = installed.members.filter(({ name }) => !touched.includes(name));
  if (add.some(hasFunctions) && usesKnative(options)) {
    for (const other of others.filter(usesKnative)) refuseDisagreement(other, installation);
  }
  await refuseRivals(client, functionsOf(add), installation);
  const serves = await servedAfter(client, add, others);
  const webhookPorts = new Map(
    installed.objects.filter(isWebhookDeployment).map((live) => [String(webhooksServedBy(live)), webhookPortOf(live)]),
  );
  const { objects, warnings } = manifestsOf(add, options, { others, serves, webhookPorts });

  const newNamespace = await isMissing(client, { ...NAMESPACE, name: installation.namespace });
  const wanted = objects.filter((object) => newNamespace || !sameKind(object, NAMESPACE));
  const sweepSources = wanted.some(isKnative) ? [firstSweepSource(installation)] : [];
  const broker = installation.broker ?? others.find(usesKnative)?.broker;
  const sharedBroker = broker && { ...BROKER, namespace: installation.namespace, name: broker };
  if (sharedBroker && add.some(hasFunctions) && (await isMissing(client, sharedBroker))) {
    throw new UsageError(`${describe(sharedBroker)} does not exist. Create it, or leave out --broker.`);
  }
  const kept = new Set([...wanted, ...sweepSources].map(keyOf).concat(sharedBroker ? objectKey(sharedBroker) : []));
  const leaving = installed.members.filter(({ name }) => touched.includes(name));
  const arriving = functionsOf(add).map(({ name }) => name);
  const dropped = leaving.flatMap(functionsIn).flatMap(({ name }) => (arriving.includes(name) ? [] : name));
  const unwanted = installed.objects
    .filter((object) => [undefined, ...touched].includes(operatorServedBy(object)))
    .filter((object) => !kept.has(keyOf(object)));
  const rollouts = await leavingRolloutStates(client, dropped, installation.namespace);
  const stale = [...unwanted, ...rollouts.stale].sort(byInstallOrder).reverse();
  await requireRights(client, { applied: [...wanted, ...sweepSources], deleted: [...stale, ...sweepSources] });

  // What a dry run needs may be still to come: a binding's role, the namespace, or the account of a Service's pod.
  const isTestable = async (object: KubeObject): Promise<boolean> => {
    const { namespace, name } = object.metadata;
    if ('roleRef' in object || (newNamespace && namespace === installation.namespace)) return false;
    return !(sameKind(object, SERVICE) && (await isMissing(client, { ...ACCOUNT, namespace, name })));
  };
  const plan = async (object: KubeObject): Promise<InstallStep> =>
    planStep(client, object, installation, await isTestable(object));
  const changes = (await Promise.all(wanted.map(plan))).filter(({ action }) => action !== 'none');
  const [sweep] = await Promise.all(sweepSources.map(plan));
  const losesWebhooks = ({ name }: Member): boolean =>
    installed.objects.some((object) => webhooksServedBy(object) === name);
  return {
    installation,
    wanted,
    stranded: await strandedCrds(client, leaving.filter(losesWebhooks), installation.namespace, wanted),
    steps: [
      ...changes.sort((a, b) => stageOf(objectOf(a)) - stageOf(objectOf(b))),
      ...stale.map((live): InstallStep => ({ action: 'delete', live })),
    ],
    sweep: changes.length > 0 || sweep?.action !== 'create' ? sweep : undefined,
    warnings: [...warnings, ...rollouts.warnings, ...(await finalizerWarnings(client, leaving, arriving))],
  };
}

/** The installed operators whose functions now come under other names. Two must never run the same function. */
function replacedBy(add: readonly OperatorDefinition[], members: readonly Member[]): string[] {
  const arriving = functionsOf(add).map(({ name }) => name);
  return members
    .filter((member) => !add.some(({ name }) => name === member.name))
    .flatMap((member) => {
      const names = functionsIn(member).map(({ name }) => name);
      const [moved, left] = [true, false].map((moves) => names.find((name) => arriving.includes(name) === moves));
      if (!moved || !left) return moved ? [member.name] : [];
      throw new UsageError(
        `${moved} runs in the operator ${member.name}, with ${left}. ` +
          `Deploy ${member.name} without it, first or in the same command.`,
      );
    });
}

/** A user who may not read an object can do no more than trust that it is there. */
const isMissing = (client: KubeClient, ref: ObjectRef): Promise<boolean> =>
  client.get(ref).then(
    (live) => !live,
    (error: unknown) => (hasCode(error, 403) ? false : Promise.reject(error)),
  );

function refuseDisagreement(other: Member, installation: Installation): void {
  const flagsOf = ({
    watchNamespaces,
    broker,
    source,
  }: Pick<Member, 'watchNamespaces' | 'broker' | 'source'>): string[] => [
    watchNamespaces ? `--watch ${watchNamespaces.join(',')}` : 'no --watch',
    broker ? `--broker ${broker}` : 'no --broker',
    source ? `--source ${source}` : 'no --source',
  ];
  if (sameJson(flagsOf(other), flagsOf(installation))) return;
  throw new UsageError(
    `${other.name} shares this installation's sources, and was deployed with ${flagsOf(other).join(' and ')}. ` +
      'Give the same, deploy all the functions together to change it, or choose another --installation.',
  );
}

/** Whether a kind will be served once our own CRDs are in. */
async function servedAfter(
  client: KubeClient,
  add: readonly OperatorDefinition[],
  others: readonly Member[],
): Promise<(type: TypeRef) => boolean> {
  const ours = functionsOf(add).flatMap(({ resource }) =>
    resource.own
      ? servedVersions(resource).map((version) => ({
          apiVersion: `${resource.group}/${version}`,
          kind: resource.kind,
        }))
      : [],
  );
  const added = functionsOf(add).flatMap(watchesOf);
  const served = await servedKinds(client, [POLICY, ...added, ...others.flatMap(({ watches }) => watches)]);
  for (const watch of added) {
    const plural = served.get(servedKey(watch)) ?? watch.plural;
    if (plural === watch.plural) continue;
    throw new UsageError(
      `The cluster serves ${watch.kind} as "${plural}", so rights on "${watch.plural}" would be of no use. ` +
        `Declare the kind with plural: '${plural}'.`,
    );
  }
  return (type) => served.has(servedKey(type)) || ours.some((own) => servedKey(own) === servedKey(type));
}
