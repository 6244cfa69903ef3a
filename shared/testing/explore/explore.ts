import { checkedBy, fields, listOf, optional, satisfying, text, withDefault } from '../../definition/checks.ts';
import type { FunctionDefinition } from '../../definition/definition.ts';
import { type Definition, operatorOf } from '../../definition/operator.ts';
import { admit, isParentOf } from '../../files/as-created.ts';
import { UsageError } from '../../kube/errors.ts';
import { valueAt } from '../../kube/json.ts';
import type { KubeObject, LiveObject } from '../../kube/objects.ts';
import { EmbeddedCluster } from '../../local/cluster/embedded-cluster.ts';
import { functionFor, type TestObject } from '../test-objects.ts';
import { Exploration, type Explored } from './exploration.ts';
import { openLab } from './runs/lab.ts';
import { type Catalogue, catalogueOf, overlaps } from './specs/edits.ts';

export interface ExploreOptions {
  /** The same seed gives the same cases. 1, if left out. */
  seed?: number;
  /** 200, if left out. */
  cases?: number;
  /** What the function reads, and other people's CRDs. Each case gets its own copy of those in the sample's namespace. */
  objects?: readonly TestObject[];
  /** Fields that may change nothing, such as `spec.note`. */
  ignore?: readonly string[];
  /** What the outside system holds for this parent. It is compared as the children are. */
  outside?(parent: LiveObject & { metadata: { namespace: string } }): unknown;
  /** A minor release of Kubernetes, such as `1.30`. */
  version?: string;
  /** Called with the number of cases that are done. */
  onProgress?(done: number): void;
}

/** The cluster must have no controller manager. */
export type Explorer = (cluster: EmbeddedCluster) => Promise<Explored>;

const DEFAULT_CASES = 200;
// Each case leaves a namespace in the cluster's memory.
const MOST_CASES = 100_000;
const NO_FIELDS: Catalogue = { edits: [], leaves: [], barren: [], sticky: [], guesses: new Set() };

const anObject = satisfying<TestObject>(
  (value) => [['apiVersion'], ['kind'], ['metadata', 'name']].every((path) => typeof valueAt(value, path) === 'string'),
  'one object with an apiVersion, a kind and a metadata.name',
);
const isCallable = (value: unknown): boolean => typeof value === 'function';
const isCount = (value: unknown): boolean =>
  Number.isInteger(value) && Number(value) >= 1 && Number(value) <= MOST_CASES;

const input = fields({
  sample: anObject,
  options: fields({
    seed: withDefault(satisfying<number>(Number.isSafeInteger, 'a whole number'), 1),
    cases: withDefault(satisfying<number>(isCount, `a whole number from 1 to ${MOST_CASES}`), DEFAULT_CASES),
    objects: listOf(anObject),
    ignore: listOf(text),
    outside: optional(satisfying<ExploreOptions['outside']>(isCallable, 'a function')),
    version: optional(text),
    onProgress: optional(satisfying<ExploreOptions['onProgress']>(isCallable, 'a function')),
  }),
});

/**
 * Looks for faults with specs that it derives from the schema and the sample, and rejects with the shortest failing case.
 *
 * @example await exploreFunction(website, sample, { cases: 50 });
 */
export async function exploreFunction(
  fn: Definition,
  sample: TestObject,
  options: ExploreOptions = {},
): Promise<Explored> {
  return inNewCluster(await explorerOf(fn, sample, options), options.version);
}

export async function inNewCluster(explore: Explorer, version?: string): Promise<Explored> {
  const cluster = await EmbeddedCluster.start({ version, controllerManager: false, onProgress: console.error });
  return explore(cluster).finally(() => cluster.stop());
}

const catalogueFor = ({ resource }: FunctionDefinition, sample: KubeObject): Catalogue =>
  resource.own ? catalogueOf(resource.spec, sample.spec) : NO_FIELDS;

export const hasField = (fn: FunctionDefinition, sample: KubeObject, name: string): boolean =>
  catalogueFor(fn, sample).leaves.some((field) => overlaps(field, name));

/**
 * Checks what it is given, before any cluster has to start.
 *
 * @param beside The names of the operator's functions that get a sample of their own.
 */
export async function explorerOf(
  definition: Definition,
  given: TestObject,
  options: ExploreOptions,
  beside: readonly string[] = [],
): Promise<Explorer> {
  const { objects, outside, ...settings } = checkedBy('Cannot explore', input, { sample: given, options }).options;
  const operator = operatorOf(definition);
  const fn = functionFor(operator.functions, given);
  if (!fn) throw new UsageError(`No function reconciles ${given.kind} (${given.apiVersion}).`);
  if (!isParentOf(fn, given) || (!fn.resource.own && fn.resource.when && !fn.resource.when(given)))
    throw new UsageError(
      `The sample is no parent of ${fn.name}: it lacks the labels, or \`when\` does not hold for it.`,
    );
  const admitted = await admit(fn, { object: given as KubeObject, source: 'The sample' });
  // It may have been read from a cluster.
  const { name, namespace, labels, annotations } = admitted.metadata;
  const sample = { ...admitted, metadata: { name, namespace, labels, annotations }, status: undefined };
  const stray = settings.ignore.find((field) => !hasField(fn, sample, field));
  if (stray !== undefined)
    throw new UsageError(`${stray} is not a field of ${sample.kind}. Write one as spec.storage.size.`);
  return async (cluster) => {
    const lab = await openLab(cluster, { operator, fn, sample, objects, outside });
    try {
      return await new Exploration(lab, catalogueFor(fn, sample), { ...settings, beside }).run();
    } finally {
      lab.close();
    }
  };
}
