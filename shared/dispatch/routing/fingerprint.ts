// Tells a change that matters from bookkeeping, such as a parent's next due time. Pure.
import { contentOf, digest } from '../../apply/digest.ts';
import type { FunctionDefinition } from '../../definition/definition.ts';
import { fieldManagerOf, ledgerAnnotationOf } from '../../definition/names.ts';
import { isRecord, valueAt } from '../../kube/json.ts';
import { type KubeObject, type LiveObject, sameKind } from '../../kube/objects.ts';
import { withoutLedgers } from '../../reconcile/parent/identity.ts';
import { ledgerOf } from '../../reconcile/parent/parent-kind.ts';
import { isTooDeep } from '../depth.ts';

/** Digests of the parts of one version of an object. */
export interface Fingerprint {
  /** What a user edits. */
  content: string;
  /** Without the ledger. */
  status: string;
  /** Of all functions. */
  ledgers: string;
  /** Of a parent: what its function is given or has looked up, beyond the content. */
  inputs?: string;
  /** Of a parent: the revision and children in its ledger, and its conditions if the function looks at them. */
  record?: string;
  isRetrying?: boolean;
}

/** Whom a change of an object concerns. */
export interface Relevance {
  isEdit: boolean;
  /** The object, as a parent. */
  toItself: boolean;
  /** The parents that own it or read it. */
  toOthers: boolean;
}

export const EDIT: Relevance = { isEdit: true, toItself: true, toOthers: true };

/** Undefined for an object that is neither a parent nor has a ledger, and for one that is too deep to digest. */
export function fingerprintOf(fn: FunctionDefinition, object: KubeObject): Fingerprint | undefined {
  const { uid, generation, deletionTimestamp, annotations = {}, managedFields = [] } = object.metadata;
  const isParent = sameKind(object, fn.resource);
  const inStatus = valueAt(object, ['status', 'stillpoint']);
  const inAnnotations = Object.entries(annotations).filter(([key]) => key.startsWith(ledgerAnnotationOf('')));
  if (!(isParent || inStatus || inAnnotations.length > 0) || isTooDeep(object)) return undefined;

  const shown = withoutLedgers(object as LiveObject);
  // Where a watch gives only metadata, these show that someone else has written.
  const writers = managedFields.filter(({ manager }) => !manager?.startsWith(fieldManagerOf('')));
  const writes = writers.map(({ manager, time }) => [manager, time]);
  const fingerprint = {
    // Some kinds raise their generation for an annotation.
    content: digest([contentOf(shown), uid, deletionTimestamp, inAnnotations.length === 0 && generation]),
    status: digest([shown.status, writes]),
    ledgers: digest([inStatus, Object.fromEntries(inAnnotations)]),
  };
  if (!isParent) return fingerprint;
  const { reads = [], revision, children, attempts, readsStatus } = ledgerOf(fn, object) ?? {};
  const { conditions: _ours, observedGeneration: _seen, ...fields } = isRecord(shown.status) ? shown.status : {};
  return {
    inputs: digest([fn.resource.own ? readsStatus && fields : shown.status, writes, reads]),
    record: digest([revision, children, readsStatus && shown.status]),
    isRetrying: !!attempts,
    ...fingerprint,
  };
}

/** Only a write of a ledger can be bookkeeping. Whatever else is in doubt concerns everyone. */
export function relevanceOf(before: Fingerprint | undefined, after: Fingerprint | undefined): Relevance {
  if (!before || !after || before.content !== after.content) return EDIT;
  if (before.ledgers === after.ledgers) return { ...EDIT, isEdit: false };
  const toOthers = before.status !== after.status;
  // A failure has its timer. Running again for the report of it would double the attempts.
  const hasProgressed = !after.isRetrying && before.record !== after.record;
  // New reads count, since an object that changed before its read was on record woke nobody.
  return { isEdit: false, toItself: hasProgressed || before.inputs !== after.inputs, toOthers };
}
