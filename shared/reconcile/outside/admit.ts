// Where no webhook has seen a parent, its `admit` is called before any other hook, and the ledger stands in for etcd.
import { digest } from '../../apply/digest.ts';
import { PermanentError } from '../../definition/permanent-error.ts';
import type { Controller } from '../context/controller.ts';
import type { Observed } from '../observe/observe.ts';
import { givenMetadata } from '../parent/identity.ts';
import { parentKindOf } from '../parent/parent-kind.ts';
import type { ParentWriter } from '../writer/parent-writer.ts';

const marksOf = ({ fn, parent }: Observed): string => digest(givenMetadata(fn, parent));

export function needsAdmitting({ admit }: Controller, observed: Observed): boolean {
  const { admitted } = observed.ledger;
  return !!admit && (admitted?.revision !== observed.revision || admitted.metadata !== marksOf(observed));
}

/** Throws a `PermanentError` to refuse. The next change is judged against this one, so it is stored at once. */
export async function admitted(parentWriter: ParentWriter, observed: Observed): Promise<Observed> {
  const { controller } = parentWriter;
  if (!needsAdmitting(controller, observed)) return observed;
  const { fn, parent, revision, ledger } = observed;
  // A spec that has its children already gets no defaults now, which could restart a workload.
  const isServed = ledger.admitted
    ? ledger.admitted.revision === revision
    : ledger.revision === revision && !!ledger.children?.length;
  const before = ledger.admitted ?? (isServed ? { spec: parent.spec } : undefined);
  const old = before && { ...parent, spec: before.spec };
  const object = isServed && old ? old : parent;
  const { spec = object.spec } = (await controller.admit?.({ object, old })) ?? {};
  const record = { revision, metadata: marksOf(observed), spec: isServed ? object.spec : spec };
  if (!parentKindOf(fn).hasRoomFor(parent, { ...ledger, admitted: record })) {
    const message =
      'The spec is too large for `admit` to be checked without a webhook. Install it with `stillpoint deploy`.';
    throw new PermanentError(message, { reason: 'InvalidSpec' });
  }
  await parentWriter.amend({ admitted: record });
  return { ...observed, ledger: { ...ledger, admitted: record } };
}
