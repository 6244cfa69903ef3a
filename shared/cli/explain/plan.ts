import { isRejection } from '../../apply/write.ts';
import type { FunctionDefinition } from '../../definition/definition.ts';
import type { OperatorDefinition } from '../../definition/operator.ts';
import { loadFunction } from '../../files/load-function.ts';
import type { KubeClient } from '../../kube/client.ts';
import { KubeError, MissingKindError, unlessKindIsMissing } from '../../kube/errors.ts';
import { sameJson } from '../../kube/json.ts';
import { toSelector } from '../../kube/labels.ts';
import { describe, type KubeObject, type LiveObject, refOf } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { storeOf } from '../../reconcile/parent/store.ts';
import { preview } from '../../reconcile/preview.ts';
import { type ClusterChoice, connect } from '../options.ts';
import { type ParentInput, readInputs } from './inputs.ts';
import { type ParentPlan, reportOf, type Verdict, verdictOn } from './plan-report.ts';
import { planLines } from './plan-text.ts';
import { toJson } from './terminal.ts';

export interface PlanOptions extends ClusterChoice {
  filename?: string[];
  namespace?: string;
  output: 'text' | 'json';
}

const PARENTS_AT_ONCE = 8;

export async function printPlan(file: string, options: PlanOptions): Promise<Verdict> {
  const { operator } = await loadFunction(file);
  const client = await connect(options);
  try {
    const { filename, namespace } = options;
    const parents = await (filename
      ? planFiles(operator, client, filename, namespace)
      : planLive(operator, client, namespace));
    const [first, ...further] = operator.functions;
    const noun = further.length > 0 ? `resource${parents.length > 1 ? 's' : ''}` : first.resource.kind;
    process.stdout.write(options.output === 'json' ? toJson({ parents }) : `${planLines(noun, parents).join('\n')}\n`);
    return verdictOn(parents);
  } finally {
    client.connection.close();
  }
}

async function planLive(
  { functions }: OperatorDefinition,
  client: KubeClient,
  namespace?: string,
): Promise<ParentPlan[]> {
  // Read to the end first, since the token for the next page would expire during a long plan.
  const lists = functions.map(async (fn) => {
    const listing = client.list(fn.resource, {
      namespace,
      selector: toSelector(storeOf(fn).labels),
    });
    const parents = await listing.catch((error: unknown) => {
      // A kind that this release adds to an operator has no parents yet.
      if (!(error instanceof MissingKindError) || functions.length === 1) throw error;
      console.error(`${fn.name} is left out. ${error.message}`);
      return [];
    });
    return parents.filter(storeOf(fn).isSelected).map((parent) => ({ fn, parent }));
  });
  const all = (await Promise.all(lists)).flat();
  return inParallel(
    all,
    async ({ fn, parent }) => reportOf(parent, await preview(fn, client, parent)),
    PARENTS_AT_ONCE,
  );
}

async function planFiles(
  operator: OperatorDefinition,
  client: KubeClient,
  files: string[],
  given?: string,
): Promise<ParentPlan[]> {
  const { parents, others } = await readInputs(operator, files, { given, fallback: client.connection.namespace });
  for (const { object, source } of others) {
    console.error(`${source}: ${describe(refOf(object))} is left out. A plan sees what the cluster holds.`);
  }
  const planOne = async ({ fn, object: written }: ParentInput): Promise<ParentPlan> => {
    try {
      const parent = await (fn.resource.own ? edited(client, written, fn) : client.apply(written, { dryRun: true }));
      return reportOf(written, await preview(fn, client, parent));
    } catch (error) {
      if (!(error instanceof KubeError && (error.missingResource || isRejection(error)))) throw error;
      const condition = { kind: 'stalled', reason: 'Invalid', message: error.message } as const;
      return reportOf(written, { steps: [], condition, effectWouldRun: false });
    }
  };
  return inParallel(parents, planOne, PARENTS_AT_ONCE);
}

/**
 * The parent with the file's spec. The dry run is there for CEL rules and webhooks. Its answer is not used, because
 * the installed CRD may be older than the function, and would drop new fields.
 */
async function edited(client: KubeClient, given: KubeObject, { resource }: FunctionDefinition): Promise<KubeObject> {
  const { status: _, ...written }: KubeObject = { ...given, apiVersion: resource.apiVersion };
  const live = await client.get(refOf(written)).catch(unlessKindIsMissing);
  if (!live) {
    await client.create(written, { dryRun: true }).catch(unlessKindIsMissing);
    return written;
  }
  const { labels, annotations, generation = 1 } = live.metadata;
  const metadata = {
    ...live.metadata,
    labels: { ...labels, ...written.metadata.labels },
    annotations: { ...annotations, ...written.metadata.annotations },
  };
  const parent: LiveObject = { ...live, metadata, spec: written.spec };
  await client.replace(parent, { dryRun: true });
  return { ...parent, metadata: { ...metadata, generation: generation + (sameJson(live.spec, written.spec) ? 0 : 1) } };
}
