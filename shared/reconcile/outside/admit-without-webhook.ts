// Where no webhook has seen a parent, its `admit` is called before any other hook, and the ledger stands in for etcd.
import { digest } from '../../apply/digest.ts';
import { PermanentError } from '../../definition/permanent-error.ts';
import { sameJson } from '../../kube/json.ts';
import { lossBetween, merge } from '../../kube/three-way-merge.ts';
import type { Controller } from '../context/controller.ts';
import type { Observed } from '../observe/observe.ts';
import { givenMetadata } from '../parent/identity.ts';
import { parentKindOf } from '../parent/parent-kind.ts';
import type { ParentWriter } from '../writer/parent-writer.ts';

const marksOf = ({ fn, parent }: Observed): string => digest(givenMetadata(fn, parent));

export function needsAdmitting({ admit }: Controller, observed: Observed): boolean {
  const { admitted } = observed.ledger;
  // What `admit` once filled in outlasts the coming of a webhook, as it would in etcd.
  if (!admit) return !!admitted && admitted.revision !== observed.revision;
  return admitted?.revision !== observed.revision || admitted.metadata !== marksOf(observed);
}

/** Throws a `PermanentError` to refuse. The next change is judged against this one, so it is stored at once. */
export async function admitted(parentWriter: ParentWriter, observed: Observed): Promise<Observed> {
  const { controller } = parentWriter;
  if (!needsAdmitting(controller, observed)) return observed;
  const { fn, parent, revision, ledger } = observed;
  const object = { ...parent, spec: merge(parent.spec, ledger.admitted?.changes ?? {}) };
  const isUpgraded = ledger.revision === revision && !!ledger.children?.length;
  const before = ledger.admitted ?? (isUpgraded ? object : undefined);
  const old = before && { ...parent, spec: before.spec };
  const answer = await controller.admit?.({ object, old });
  // A spec that has its children already gets no defaults now, which could restart a workload.
  const spec = old && sameJson(old.spec, object.spec) ? object.spec : (answer?.spec ?? object.spec);
  const changes = lossBetween(parent.spec, spec);
  const record = controller.admit || changes ? { revision, metadata: marksOf(observed), spec, changes } : undefined;
  if (!parentKindOf(fn).hasRoomFor(parent, { ...ledger, admitted: record })) {
    const message =
      'The spec is too large for `admit` to be checked without a webhook. Install it with `stillpoint deploy`.';
    throw new PermanentError(message, { reason: 'InvalidSpec' });
  }
  await parentWriter.amend({ admitted: record });
  return { ...observed, ledger: { ...ledger, admitted: record } };
}
