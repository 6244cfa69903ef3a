import { isRejection } from '../../apply/write.ts';
import type { FunctionDefinition } from '../../definition/definition.ts';
import type { OperatorDefinition } from '../../definition/operator.ts';
import { withAdmitHook } from '../../files/as-created.ts';
import { loadFunction } from '../../files/load-function.ts';
import type { KubeClient } from '../../kube/client.ts';
import { KubeError, MissingKindError, unlessKindIsMissing } from '../../kube/errors.ts';
import { sameJson } from '../../kube/json.ts';
import { toSelector } from '../../kube/labels.ts';
import { describe, type KubeObject, type LiveObject, refOf } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { parentKindOf } from '../../reconcile/parent/parent-kind.ts';
import { type ClusterChoice, connect } from '../options.ts';
import { type ParentInput, readInputs } from './inputs.ts';
import { type InstalledVersion, installedVersion } from './installed-version.ts';
import { planParent } from './plan-parent.ts';
import { type ParentPlan, type PlanResult, verdictOn } from './plan-report.ts';
import { planLines } from './plan-text.ts';
import { planWaves, type RolloutPlan } from './plan-waves.ts';
import { planInterception } from './plan-webhooks.ts';
import { toJson } from './terminal.ts';

export interface PlanOptions extends ClusterChoice {
  filename?: string[];
  namespace?: string;
  output: 'text' | 'json';
}

const PARENTS_AT_ONCE = 8;

export async function printPlan(file: string, options: PlanOptions): Promise<PlanResult> {
  const { operator } = await loadFunction(file);
  const client = await connect(options);
  try {
    const { filename, namespace } = options;
    // An edit is never staged.
    const { parents, rollouts } = filename
      ? { parents: await planFiles(operator, client, filename, namespace), rollouts: [] }
      : await planLive(operator, client, namespace);
    const [first, ...further] = [...operator.functions, ...operator.webhooks];
    const isOneKind = first && further.length === 0;
    const noun = isOneKind ? first.resource.kind : `resource${parents.length > 1 ? 's' : ''}`;
    if (!filename && operator.webhooks.length > 0)
      console.error('Webhooks act only on later writes. To see what they make of an object, give it with -f.');
    if (namespace && rollouts.some(({ waves }) => waves.length > 0))
      console.error(`The waves are those of ${namespace} alone. A rollout spans all namespaces.`);
    const text = (): string => `${planLines(noun, parents, rollouts).join('\n')}\n`;
    process.stdout.write(options.output === 'json' ? toJson({ parents, rollouts }) : text());
    return verdictOn(parents);
  } finally {
    client.connection.close();
  }
}

async function planLive(
  { functions }: OperatorDefinition,
  client: KubeClient,
  namespace?: string,
): Promise<{ parents: ParentPlan[]; rollouts: RolloutPlan[] }> {
  // Read to the end first, since the token for the next page would expire during a long plan.
  const lists = functions.map(async (fn) => {
    const installed = await installedVersion(client, fn);
    const listing = client.list(installed.type, {
      namespace,
      selector: toSelector(parentKindOf(fn).labels),
    });
    const parents = await listing.catch((error: unknown) => {
      // A kind that this release adds to an operator has no parents yet.
      if (!(error instanceof MissingKindError) || functions.length === 1) throw error;
      console.error(`${fn.name} is left out. ${error.message}`);
      return [];
    });
    return (await Promise.all(parents.map(installed.up)))
      .filter(parentKindOf(fn).isSelected)
      .map((parent) => ({ fn, parent }));
  });
  const all = (await Promise.all(lists)).flat();
  const planned = await inParallel(
    all,
    async (one) => ({ ...one, plan: await planParent(one.fn, client, one.parent) }),
    PARENTS_AT_ONCE,
  );
  const wavesOf = (fn: FunctionDefinition): RolloutPlan | undefined =>
    planWaves(
      fn,
      planned.filter((one) => one.fn === fn),
      client.serverTime(),
    );
  return { parents: planned.map(({ plan }) => plan), rollouts: functions.flatMap((fn) => wavesOf(fn) ?? []) };
}

async function planFiles(
  operator: OperatorDefinition,
  client: KubeClient,
  files: string[],
  given?: string,
): Promise<ParentPlan[]> {
  const { parents, others, intercepted } = await readInputs(operator, files, {
    given,
    fallback: client.connection.namespace,
  });
  for (const { object, source } of others.filter((other) => !intercepted.includes(other))) {
    console.error(`${source}: ${describe(refOf(object))} is left out. A plan sees what the cluster holds.`);
  }
  const versions = new Map<FunctionDefinition, InstalledVersion>();
  for (const { fn } of parents) versions.set(fn, versions.get(fn) ?? (await installedVersion(client, fn)));
  const planOne = async (input: ParentInput): Promise<ParentPlan> => {
    const { fn, object: written } = input;
    const installed = fn.resource.own && versions.get(fn);
    try {
      const stored = await client
        .get({ ...refOf(written), ...(installed && { apiVersion: installed.type.apiVersion }) })
        .catch(unlessKindIsMissing);
      const live = stored && installed ? await installed.up(stored) : stored;
      const parent = await (installed
        ? edited(client, input, live, installed)
        : client.apply(written, { dryRun: true }));
      return await planParent(fn, client, parent, live);
    } catch (error) {
      if (!(error instanceof KubeError && (error.missingResource || isRejection(error)))) throw error;
      const hindrance = { reason: 'Invalid', message: error.message, failed: true };
      return { ...refOf(written), children: [], hindrance, effectWouldRun: false };
    }
  };
  return [
    ...(await inParallel(parents, planOne, PARENTS_AT_ONCE)),
    ...(await inParallel(intercepted, ({ object }) => planInterception(operator.webhooks, client, object))),
  ];
}

/**
 * The parent with the file's spec. The dry run is there for CEL rules and webhooks. Its answer is not used, because
 * the installed CRD may be older than the function, and would drop new fields.
 */
async function edited(
  client: KubeClient,
  { fn, object: given, source }: ParentInput,
  live: LiveObject | undefined,
  { down }: InstalledVersion,
): Promise<KubeObject> {
  const { status: _, ...written }: KubeObject = given;
  if (!live) {
    const created = await withAdmitHook(fn, { object: written, source });
    await client.create(await down(created), { dryRun: true }).catch(unlessKindIsMissing);
    return created;
  }
  const { labels, annotations, generation = 1 } = live.metadata;
  const metadata = {
    ...live.metadata,
    labels: { ...labels, ...written.metadata.labels },
    annotations: { ...annotations, ...written.metadata.annotations },
  };
  const { spec } = await withAdmitHook(fn, { object: { ...live, metadata, spec: written.spec }, source }, live);
  const parent: LiveObject = { ...live, metadata, spec };
  await client.replace(await down(parent), { dryRun: true });
  return { ...parent, metadata: { ...metadata, generation: generation + (sameJson(live.spec, spec) ? 0 : 1) } };
}
