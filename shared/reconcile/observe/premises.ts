import type { ObjectRef } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import type { Controller } from '../context/controller.ts';
import { ClusterReader } from './cluster-reader.ts';

/** What one lookup by name found. */
export interface Premise {
  ref: ObjectRef;
  /** Undefined if it found nothing. */
  resourceVersion: string | undefined;
}

/** Whether each lookup would find the same again. False if that cannot be told. */
export async function stillHold({ client, store }: Controller, premises: readonly Premise[]): Promise<boolean> {
  const reader = new ClusterReader(client, store);
  const holds = async ({ ref, resourceVersion }: Premise): Promise<boolean> =>
    (await reader.get(ref))?.metadata.resourceVersion === resourceVersion;
  return inParallel(premises, holds).then(
    (verdicts) => verdicts.every(Boolean),
    () => false,
  );
}
