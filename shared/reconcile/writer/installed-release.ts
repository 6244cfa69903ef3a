// One release writes at a time. A rollback makes an older one the installed one, so the cluster is asked which that is.
import { DEPLOYMENT_REVISION } from '../../apply/normalize.ts';
import { RELEASE_ANNOTATION } from '../../definition/names.ts';
import { type Release, WORKLOADS } from '../../definition/release.ts';
import { unlessKindIsMissing } from '../../kube/errors.ts';
import { recordsAt, valueAt } from '../../kube/json.ts';
import { kubectl } from '../../kube/kubectl.ts';
import { describe, type KubeObject, refOf, sameKind } from '../../kube/objects.ts';
import type { Controller } from '../context/controller.ts';
import { Unavailable } from '../context/interruptions.ts';

const ACCOUNT = { apiVersion: 'v1', kind: 'ServiceAccount' };
const REPLICA_SET = { apiVersion: 'apps/v1', kind: 'ReplicaSet' };

/** @param subject What is about to be written to. */
export async function assertInstalled({ client, namespace, release }: Controller, subject: string): Promise<void> {
  if (!release) return;
  const { workload: ref, revision, digest } = release;
  const leftTo = (successor: string): string =>
    `${subject} is left to ${successor}, which has replaced ${revision ?? digest}.`;

  // A change of target may leave the old workload running. Both have this account, which says whose turn it is.
  const account = { ...ACCOUNT, namespace, name: ref.name };
  const named = (await client.get(account))?.metadata.annotations?.[RELEASE_ANNOTATION] ?? ref.kind;
  if (named === digest) return;
  if (named !== ref.kind) {
    const command = kubectl('annotate', account, '--overwrite', `${RELEASE_ANNOTATION}=${ref.kind}`);
    throw new Unavailable(`${leftTo(`the ${named} release`)} If that one has gone: ${command}`);
  }

  const hasReplicaSet = revision && sameKind(ref, WORKLOADS.kubernetes);
  const [workload, replicaSet] = await Promise.all([
    client.get({ ...ref, namespace }).catch(unlessKindIsMissing),
    hasReplicaSet ? client.get({ ...REPLICA_SET, namespace, name: revision }) : undefined,
  ]);
  const successor = workload && successorIn(workload, release, replicaSet);
  if (successor) throw new Unavailable(leftTo(successor));
}

/** The workload's controller knows best, since it sees swapped images, restarts, pauses and pinned traffic. */
function successorIn(workload: KubeObject, release: Release, replicaSet?: KubeObject): string | undefined {
  // OLM's update of a Deployment removes its number, until the controller has seen the update.
  const latest = revisionNumberOf(workload);
  if (replicaSet && latest > 0) {
    // Going back gives the old ReplicaSet the next number, a moment before the Deployment has it.
    return revisionNumberOf(replicaSet) < latest ? `revision ${latest} of ${describe(refOf(workload))}` : undefined;
  }
  const routed = release.revision && mostRoutedRevision(workload);
  if (routed) return routed === release.revision ? undefined : `the Revision ${routed}`;
  const digest = digestInTemplate(workload) ?? release.digest;
  return digest === release.digest ? undefined : `release ${digest}`;
}

const revisionNumberOf = ({ metadata }: KubeObject): number => Number(metadata.annotations?.[DEPLOYMENT_REVISION] ?? 0);

function mostRoutedRevision(service: KubeObject): string | undefined {
  const shares = new Map<string, number>();
  for (const { revisionName, percent = 0 } of recordsAt(service, ['status', 'traffic']))
    shares.set(String(revisionName), (shares.get(String(revisionName)) ?? 0) + Number(percent));
  return [...shares].sort(([, a], [, b]) => b - a)[0]?.[0];
}

function digestInTemplate(workload: KubeObject): unknown {
  const containers = recordsAt(workload, ['spec', 'template', 'spec', 'containers']);
  const variables = containers.flatMap((container) => recordsAt(container, ['env']));
  return valueAt(
    variables.find(({ name }) => name === 'STILLPOINT_RELEASE'),
    ['value'],
  );
}
