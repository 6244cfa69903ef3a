// One line for each parent of a kind.
import { CRD, crdNameOf } from '../../definition/crd.ts';
import { ledgerAnnotationOf } from '../../definition/names.ts';
import { builtinResource } from '../../kube/builtin-kinds.ts';
import type { KubeClient } from '../../kube/client.ts';
import { hasCode } from '../../kube/errors.ts';
import { recordsAt, valueAt } from '../../kube/json.ts';
import { type Condition, conditionOf, type LiveObject, type ObjectRef, refOf } from '../../kube/objects.ts';
import { ledgerInAnnotation } from '../../reconcile/parent/foreign-kind.ts';
import { SYNCED } from '../../reconcile/parent/ledger.ts';
import { ledgerInStatus } from '../../reconcile/parent/own-kind.ts';
import type { ServedKind } from './served-kinds.ts';
import { oneLine, paint } from './terminal.ts';

/** `status KIND -o json` prints these as `parents`. */
export interface ParentLine extends ObjectRef {
  /** For someone else's kind, whether it is Synced. */
  ready: Condition['status'];
  reason?: string;
  message?: string;
}

export interface StatusList {
  kind: ServedKind;
  isOwn: boolean;
  parents: ParentLine[];
}

/** Where two groups have a kind of this name, the one that a function defines or has reconciled is meant. */
export async function listParents(
  client: KubeClient,
  [first, ...further]: [ServedKind, ...ServedKind[]],
  namespace: string | undefined,
): Promise<StatusList> {
  const list = await listKind(client, first, namespace);
  const [next, ...rest] = further;
  if (list.isOwn || list.parents.length > 0 || !next) return list;
  return listParents(client, [next, ...rest], namespace);
}

async function listKind(client: KubeClient, kind: ServedKind, namespace: string | undefined): Promise<StatusList> {
  const isBuiltin = !!builtinResource(kind);
  const objects = await client.list(kind, { namespace, metadataOnly: isBuiltin });
  const isOwn = !isBuiltin && (objects.some(ledgerInStatus) || (await hasRoomForLedger(client, kind)));
  return { kind, isOwn, parents: isOwn ? objects.map(ownLine) : objects.flatMap(foreignLine) };
}

/** For a kind none of whose objects has been reconciled, as when its operator has never run. */
async function hasRoomForLedger(client: KubeClient, kind: ServedKind): Promise<boolean> {
  const crd = await client
    .get({ ...CRD, name: crdNameOf({ ...kind, ...(await client.resolve(kind)) }) })
    .catch((error: unknown) => (hasCode(error, 403) ? undefined : Promise.reject(error)));
  const ledger = ['schema', 'openAPIV3Schema', 'properties', 'status', 'properties', 'stillpoint'];
  return recordsAt(crd, ['spec', 'versions']).some((version) => valueAt(version, ledger));
}

function ownLine(parent: LiveObject): ParentLine {
  const ready = conditionOf(parent, 'Ready');
  if (ready && ready.observedGeneration === parent.metadata.generation) {
    const { status, reason, message } = ready;
    return { ...refOf(parent), ready: status, ...(status !== 'True' && { reason, message }) };
  }
  const message = ready ? 'Its latest spec has not been reconciled yet.' : 'No function has reconciled it.';
  return { ...refOf(parent), ready: 'Unknown', reason: 'NotReconciled', message };
}

function foreignLine(parent: LiveObject): ParentLine[] {
  const prefix = ledgerAnnotationOf('');
  const outcomes = Object.keys(parent.metadata.annotations ?? {})
    .flatMap((key) => (key.startsWith(prefix) ? key.slice(prefix.length) : []))
    .map((name) => ({ name, reason: ledgerInAnnotation(name, parent)?.outcome ?? SYNCED }));
  const failing = outcomes.find(({ reason }) => reason !== SYNCED);
  if (!failing) return outcomes.length > 0 ? [{ ...refOf(parent), ready: 'True' }] : [];
  return [{ ...refOf(parent), ready: 'False', reason: failing.reason, message: `In the function ${failing.name}.` }];
}

/** @param namespace Left out for all of them. */
export function listLines({ kind, isOwn, parents }: StatusList, namespace: string | undefined): string[] {
  const note = `${kind.kind} is someone else's kind. A parent that is Synced may keep no record, and is then not listed.`;
  const place = kind.namespaced && namespace ? ` in ${namespace}. For all namespaces, use -A` : '';
  if (parents.length === 0) return isOwn ? [`There is no ${kind.kind}${place}.`] : [`None is listed${place}.`, note];
  const first = kind.namespaced && !namespace ? 0 : 1;
  const rows = [
    ['NAMESPACE', 'NAME', isOwn ? 'READY' : 'SYNCED', 'REASON', 'MESSAGE'],
    ...parents.map((each) => [each.namespace, each.name, each.ready, each.reason, each.message]),
  ].map((cells) => cells.slice(first).map((cell) => oneLine(cell ?? '')));
  const widthOf = (column: number): number => rows.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0);
  const widths = (rows[0] ?? []).slice(0, -1).map((_, column) => widthOf(column));
  const lines = rows.map((cells, index) => {
    const line = cells.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('   ');
    const isWell = index === 0 || parents[index - 1]?.ready === 'True';
    return isWell ? line.trimEnd() : paint('yellow', line.trimEnd());
  });
  return isOwn ? lines : [...lines, '', note];
}
