// Where a parent's state is kept: in the status of our own kind, or in an annotation on someone else's.
import { contentOf, digest } from '../../apply/digest.ts';
import { redact } from '../../apply/secrets.ts';
import type { ForeignResource, FunctionDefinition, OwnResource } from '../../definition/definition.ts';
import { fieldManagerOf, historyAnnotationOf, ledgerAnnotationOf } from '../../definition/names.ts';
import type { KubeClient, PatchOperation } from '../../kube/client.ts';
import { messageOf } from '../../kube/errors.ts';
import { canonicalJson, type JsonObject, sameJson, toPointer, tryParseJson, valueAt } from '../../kube/json.ts';
import { hasLabels, type Labels } from '../../kube/labels.ts';
import { describe, type KubeObject, type LiveObject, refOf, sameKind } from '../../kube/objects.ts';
import { historyOf, ledgerInHistory } from './history.ts';
import { givenMetadata, homeOf } from './identity.ts';
import { type ChildEntry, type Ledger, SYNCED } from './ledger.ts';
import { parseLedger } from './parse-ledger.ts';

export interface DesiredStatus {
  ledger: Ledger;
  /** Without the ledger. */
  status: JsonObject;
}

export interface ParentKind {
  /** Set where the kind is the function's own: its spec is parsed, and its status is written. */
  schemas?: Pick<OwnResource, 'spec' | 'status'>;
  /** Whether the ledger lists every child, with its receipt. Otherwise they are found by label, and dry-run. */
  keepsInventory: boolean;
  /** The function writes some of a status that is not its own. */
  sharesStatus?: boolean;
  /** Every parent has these. */
  labels: Labels;
  /** It throws if the function's `when` does, since that is no answer. */
  isSelected(parent: KubeObject): boolean;
  /** Changes when the user changes what they ask for. */
  revisionOf(parent: KubeObject): string;
  /** Undefined for a parent that has none. */
  ledgerOf(parent: KubeObject): Ledger | undefined;
  holds(parent: LiveObject, desired: DesiredStatus): boolean;
  /** Carries the parent's resourceVersion: its uid would not keep a late write off a new parent of the same name. */
  write(client: KubeClient, parent: LiveObject, desired: DesiredStatus): Promise<LiveObject>;
}

export const parentKindOf = (fn: FunctionDefinition): ParentKind =>
  fn.resource.own ? inStatus(fn, fn.resource) : inAnnotation(fn, fn.resource);

export const ledgerOf = (fn: FunctionDefinition, parent: KubeObject): Ledger | undefined =>
  parentKindOf(fn).ledgerOf(parent);

/** Which release wrote a status, and when, is no reason to write it again. */
export function isStored(fn: FunctionDefinition, parent: LiveObject, { ledger, status }: DesiredStatus): boolean {
  const store = parentKindOf(fn);
  const { release, brief } = store.ledgerOf(parent) ?? {};
  return store.holds(parent, { ledger: { ...ledger, release, brief }, status });
}

/** Whether the parent is being deleted, or is no longer selected. */
export const isLeaving = (fn: FunctionDefinition, parent: KubeObject): boolean =>
  !!parent.metadata.deletionTimestamp || !parentKindOf(fn).isSelected(parent);

export const ledgerInStatus = (parent: KubeObject): Ledger | undefined =>
  parseLedger(valueAt(parent, ['status', 'stillpoint']));

export function ledgerInAnnotation(functionName: string, parent: KubeObject): Ledger | undefined {
  const text = parent.metadata.annotations?.[ledgerAnnotationOf(functionName)];
  return text === undefined ? undefined : parseLedger(tryParseJson(text) ?? null);
}

const withoutEmpty = (ledger: Ledger): Ledger =>
  Object.fromEntries(Object.entries(ledger).filter(([, value]) => value !== undefined && value.length !== 0));

const toStatus = ({ status, ledger }: DesiredStatus): JsonObject => ({ ...status, stillpoint: withoutEmpty(ledger) });

function inStatus({ name }: FunctionDefinition, resource: OwnResource): ParentKind {
  const [key, manager] = [historyAnnotationOf(name), fieldManagerOf(name)];
  const hasHistory = (parent: LiveObject, ledger: Ledger): boolean =>
    historyOf(parent, ledger) === parent.metadata.annotations?.[key];
  return {
    schemas: resource,
    keepsInventory: true,
    labels: {},
    isSelected: () => true,
    revisionOf: ({ metadata }) => String(metadata.generation),
    ledgerOf(parent) {
      const stored = ledgerInStatus(parent);
      const past = stored?.revision ? undefined : parseLedger(ledgerInHistory(name, parent));
      return past ? { ...past, ...stored } : stored;
    },
    holds: (parent, desired) => sameJson(toStatus(desired), parent.status) && hasHistory(parent, desired.ledger),
    async write(client, read, desired) {
      const parent = hasHistory(read, desired.ledger)
        ? read
        : await client.patchUnchanged(read, [annotating(read, key, historyOf(read, desired.ledger))], { manager });
      const { managedFields: _kept, ...metadata } = parent.metadata;
      const options = { manager, subresource: 'status', strict: true };
      return client.replace({ ...parent, metadata, status: toStatus(desired) }, options);
    },
  };
}

const annotating = ({ metadata }: KubeObject, key: string, value: string | undefined): PatchOperation =>
  metadata.annotations
    ? { op: value === undefined ? 'remove' : 'add', path: toPointer(['metadata', 'annotations', key]), value }
    : { op: 'add', path: '/metadata/annotations', value: { [key]: value } };

function inAnnotation(fn: FunctionDefinition, { labels, when, status }: ForeignResource): ParentKind {
  const key = ledgerAnnotationOf(fn.name);
  return {
    keepsInventory: false,
    sharesStatus: status,
    labels,
    isSelected: (parent) => hasLabels(parent.metadata.labels, labels) && (!when || isChosen(when, parent)),
    // The kind may have no generation, or raise it for our annotation.
    revisionOf(parent) {
      const { name, uid, deletionTimestamp } = parent.metadata;
      const content = contentOf({ ...parent, metadata: { name, ...givenMetadata(fn, parent) } });
      return digest([content, deletionTimestamp], uid);
    },
    ledgerOf: (parent) => ledgerInAnnotation(fn.name, parent),
    holds: (parent, { ledger }) => toAnnotation(fn, parent, ledger) === parent.metadata.annotations?.[key],
    write: (client, parent, { ledger }) =>
      client.patchUnchanged(parent, [annotating(parent, key, toAnnotation(fn, parent, ledger))], {
        manager: fieldManagerOf(fn.name),
      }),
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

/** Only what cannot be found again, so that most parents of someone else's kind are never written to. */
function toAnnotation(fn: FunctionDefinition, parent: KubeObject, ledger: Ledger): string | undefined {
  const {
    children = [],
    changes: _changes,
    recovering: _recovering,
    revision,
    outcome,
    release,
    brief,
    ...rest
  } = ledger;
  const isNeeded = ({ patch, finished, generated, streak, group, ...ref }: ChildEntry): boolean =>
    !!(patch || finished || generated || streak || group) ||
    // Elsewhere, labels could be anyone's.
    ref.namespace !== homeOf(parent) ||
    // The deletion of every object of such a kind is heard of, and names no owner.
    fn.reads.some((kind) => sameKind(kind, ref));
  const needed = children.filter(isNeeded).map(({ receipt: _receipt, ...entry }) => entry);
  const essentials = withoutEmpty({ ...rest, children: needed });
  const isEmpty = Object.keys(essentials).length === 0 && (outcome ?? SYNCED) === SYNCED;
  return isEmpty ? undefined : canonicalJson({ ...essentials, revision, outcome, release, brief });
}
