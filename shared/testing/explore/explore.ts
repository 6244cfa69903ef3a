import { type Definition, operatorOf } from '../../definition/operator.ts';
import { admit, isParentOf } from '../../files/as-created.ts';
import { UsageError } from '../../kube/errors.ts';
import type { KubeObject, LiveObject } from '../../kube/objects.ts';
import { EmbeddedCluster } from '../../local/cluster/embedded-cluster.ts';
import { functionFor, type TestObject } from '../test-objects.ts';
import { Exploration, type Explored } from './exploration.ts';
import { openLab } from './runs/lab.ts';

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

const DEFAULT_CASES = 200;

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
  const explore = await explorerOf(fn, sample, options);
  const cluster = await EmbeddedCluster.start({
    version: options.version,
    controllerManager: false,
    onProgress: console.error,
  });
  return explore(cluster).finally(() => cluster.stop());
}

/** Checks what it is given, before any cluster has to start. The cluster must have no controller manager. */
export async function explorerOf(
  definition: Definition,
  given: TestObject,
  options: ExploreOptions,
): Promise<(cluster: EmbeddedCluster) => Promise<Explored>> {
  const { seed = 1, cases = DEFAULT_CASES, objects = [], ignore = [], outside, onProgress } = options;
  if (!Number.isSafeInteger(seed)) throw new UsageError(`The seed is ${seed}. Give a whole number.`);
  if (!Number.isSafeInteger(cases) || cases < 1)
    throw new UsageError(`The number of cases is ${cases}. Give a whole number from 1.`);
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
  return async (cluster) => {
    const lab = await openLab(cluster, { operator, fn, sample, objects, outside });
    try {
      return await new Exploration(lab, { seed, cases, ignore, onProgress }).run();
    } finally {
      lab.close();
    }
  };
}
