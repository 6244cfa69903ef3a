// A parent of someone else's kind. Its ledger is in an annotation, and holds only what cannot be found again.
import { contentOf, digest } from '../../apply/digest.ts';
import { redact } from '../../apply/secrets.ts';
import { ownedPart, statusOwners } from '../../apply/status-owners.ts';
import type { ForeignResource, FunctionDefinition } from '../../definition/definition.ts';
import { fieldManagerOf, ledgerAnnotationOf } from '../../definition/names.ts';
import { invalidResult } from '../../definition/permanent-error.ts';
import { messageOf } from '../../kube/errors.ts';
import { canonicalJson, type JsonObject, tryParseJson } from '../../kube/json.ts';
import { hasLabels } from '../../kube/labels.ts';
import { describe, type KubeObject, refOf, sameKind } from '../../kube/objects.ts';
import { annotating, givenMetadata, homeOf, managerFor } from './identity.ts';
import { type ChildEntry, type Ledger, SYNCED, withoutEmpty } from './ledger.ts';
import type { ParentKind } from './parent-kind-interface.ts';
import { parseLedger } from './parse-ledger.ts';

// The API server takes 256 KiB. The rest is for a timer or a failure.
const MAX_ANNOTATION_BYTES = 250 * 1024;

export function ledgerInAnnotation(functionName: string, parent: KubeObject): Ledger | undefined {
  const text = parent.metadata.annotations?.[ledgerAnnotationOf(functionName)];
  return text === undefined ? undefined : parseLedger(tryParseJson(text) ?? null);
}

export function foreignKind(fn: FunctionDefinition, resource: ForeignResource): ParentKind {
  const { labels, when } = resource;
  const [key, manager] = [ledgerAnnotationOf(fn.name), fieldManagerOf(fn.name)];
  const valueFor = (parent: KubeObject, ledger: Ledger): string | undefined =>
    toAnnotation(fn, resource, parent, ledger);
  return {
    keepsInventory: false,
    sharesStatus: !!resource.status,
    blockOwnerDeletion: undefined,
    labels,
    isSelected: (parent) => hasLabels(parent.metadata.labels, labels) && (!when || isChosen(when, parent)),
    // The kind may have no generation, or raise it for our annotation.
    revisionOf(parent) {
      const { name, uid, deletionTimestamp } = parent.metadata;
      const content = contentOf({ ...parent, metadata: { name, ...givenMetadata(fn, parent) } });
      return digest([content, deletionTimestamp], uid);
    },
    parseSpec: async (spec) => spec,
    async parseStatus() {
      throw invalidResult(
        `The function returned a status, but that of a ${resource.kind} is not ours. \`reconcile\` may, if the resource has \`status: true\`.`,
      );
    },
    ownStatus: () => ({}),
    othersStatus(parent) {
      // Our annotation may be what moved it.
      const { observedGeneration: _generation, ...status } = (parent.status ?? {}) as JsonObject;
      return ownedPart(status, statusOwners(parent, managerFor(fn, parent, true)).theirs);
    },
    ledgerOf: (parent) => ledgerInAnnotation(fn.name, parent),
    hasRoomFor(parent, ledger) {
      const annotations = { ...parent.metadata.annotations, [key]: valueFor(parent, ledger) };
      return Buffer.byteLength(Object.entries(annotations).flat().join('')) < MAX_ANNOTATION_BYTES;
    },
    holds: (parent, { ledger }) => valueFor(parent, ledger) === parent.metadata.annotations?.[key],
    write: (client, parent, { ledger }) =>
      client.patchUnchanged(parent, [annotating(parent, key, valueFor(parent, ledger))], { manager }),
  };
}

function isChosen(when: NonNullable<ForeignResource['when']>, parent: KubeObject): boolean {
  try {
    const answer = when(structuredClone(parent));
    if (answer instanceof Promise) throw new Error('It must not be async.');
    return !!answer;
  } catch (error) {
    throw new Error(`\`when\` failed on ${describe(refOf(parent))}: ${redact(messageOf(error), [parent])}`);
  }
}

/** Undefined if nothing needs remembering, so that most parents of someone else's kind are never written to. */
function toAnnotation(
  fn: FunctionDefinition,
  { when }: ForeignResource,
  parent: KubeObject,
  {
    children = [],
    rewrites = {},
    changes: _changes,
    recovering: _recovering,
    readsStatus: _readsStatus,
    ...ledger
  }: Ledger,
): string | undefined {
  const { revision, outcome, release, brief, ...rest } = ledger;
  const isNeeded = ({
    patch,
    finished,
    generated,
    bound,
    rank,
    group,
    staged,
    unstamped,
    ...ref
  }: ChildEntry): boolean =>
    !!(patch || finished || generated || bound || rank || group || staged || unstamped) ||
    // Elsewhere, labels could be anyone's.
    ref.namespace !== homeOf(parent) ||
    // The deletion of every object of such a kind is heard of, and names no owner.
    fn.reads.some((kind) => sameKind(kind, ref));
  const essentials = withoutEmpty({
    ...rest,
    children: children.filter(isNeeded).map(({ receipt: _receipt, ...entry }) => entry),
    // One rewrite, with nothing suspicious about it, may have been an edit.
    rewrites: Object.fromEntries(
      Object.entries(rewrites).filter(([, one]) => one.count > 1 || one.rival || one.varies),
    ),
  });
  // Nothing else would tell an object that `when` has stopped choosing from the many that it never chose.
  const isMarked = !!when && children.length > 0;
  const isEmpty = Object.keys(essentials).length === 0 && (outcome ?? SYNCED) === SYNCED && !isMarked;
  return isEmpty ? undefined : canonicalJson({ ...essentials, revision, outcome, release, brief });
}
