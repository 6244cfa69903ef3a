// A parent of someone else's kind has no status of ours, so its story is pieced together from labels and Events.
import { FUNCTION_LABEL, fieldManagerOf, ledgerAnnotationOf, PARENT_LABEL } from '../../definition/names.ts';
import type { KubeClient, ListOptions } from '../../kube/client.ts';
import { hasCode } from '../../kube/errors.ts';
import { valueAt } from '../../kube/json.ts';
import { type LiveObject, objectKey, qualifiedName, type TypeRef } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { marksOf } from '../../reconcile/observe/child.ts';
import { ledgerInAnnotation } from '../../reconcile/parent/foreign-kind.ts';
import { homeOf, nameOf, parentId } from '../../reconcile/parent/identity.ts';
import type { Ledger } from '../../reconcile/parent/ledger.ts';

export interface Trace {
  /** The function's. */
  name?: string;
  ledger: Ledger;
  /** Newest first. */
  events: { at: string; reason: string; message: string }[];
}

const SHOWN_EVENTS = 5;

export async function tracesOf(client: KubeClient, parent: LiveObject, served: TypeRef[]): Promise<Trace[]> {
  const { uid, annotations = {}, namespace = 'default' } = parent.metadata;
  const selector = `${FUNCTION_LABEL},${PARENT_LABEL}=${parentId(nameOf(parent))}`;
  const lists = await inParallel(served, async (type) => {
    const everywhere = await listIfAllowed(client, type, { selector });
    return everywhere ?? (await listIfAllowed(client, type, { selector, namespace: homeOf(parent) })) ?? [];
  });
  // Kubernetes copies labels to Endpoints and the like, which are not children.
  const children = lists
    .flat()
    .map(marksOf)
    .filter(({ controller, parentName }) =>
      controller ? controller.uid === uid : parentName === qualifiedName(nameOf(parent)),
    );
  const events = ((await listIfAllowed(client, { apiVersion: 'v1', kind: 'Event' }, { namespace })) ?? [])
    .filter((event) => valueAt(event, ['involvedObject', 'uid']) === uid)
    .map((event) => ({
      by: String(valueAt(event, ['source', 'component'])),
      at: String(event.lastTimestamp),
      reason: String(event.reason),
      message: String(event.message),
    }))
    .sort((a, b) => b.at.localeCompare(a.at));

  const names = new Set([
    ...children.flatMap(({ functionName }) => functionName ?? []),
    ...suffixes(ledgerAnnotationOf(''), Object.keys(annotations)),
    ...suffixes(
      fieldManagerOf(''),
      events.map(({ by }) => by),
    ),
  ]);
  return [...names].map((name) => {
    const ledger = ledgerInAnnotation(name, parent) ?? {};
    const found = children.filter(({ functionName }) => functionName === name).map(({ ref }) => ref);
    const entries = new Map([...found, ...(ledger.children ?? [])].map((entry) => [objectKey(entry), entry]));
    const its = events.filter(({ by }) => by === fieldManagerOf(name)).map(({ by: _, ...event }) => event);
    return { name, ledger: { ...ledger, children: [...entries.values()] }, events: its.slice(0, SHOWN_EVENTS) };
  });
}

const suffixes = (prefix: string, texts: string[]): string[] =>
  texts.filter((text) => text.startsWith(prefix)).map((text) => text.slice(prefix.length));

const listIfAllowed = (client: KubeClient, type: TypeRef, options: ListOptions): Promise<LiveObject[] | undefined> =>
  client.list(type, options).catch((error: unknown) => {
    if (!hasCode(error, 403)) throw error;
    return undefined;
  });
