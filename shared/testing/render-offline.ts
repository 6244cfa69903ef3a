import type { KindName } from '../definition/definition.ts';
import { type Definition, operatorOf } from '../definition/operator.ts';
import { admit, withAdmitHook } from '../files/as-created.ts';
import { throughWebhooks } from '../files/intercepted.ts';
import { UsageError } from '../kube/errors.ts';
import type { JsonObject } from '../kube/json.ts';
import { type Condition, type KubeObject, sameKind } from '../kube/objects.ts';
import { renderAlone } from '../reconcile/preview.ts';
import { declaredKinds, type Found, functionFor, type TestObject } from './test-objects.ts';

/** What the webhooks and `reconcile` returned. */
export interface Rendered {
  /** The given object, as it would be stored. */
  object: TestObject;
  /** Those of the operator's `webhooks`. */
  warnings: string[];
  /** As they would be applied, after the Secrets of `once`. Undefined if the function said "not yet". */
  children?: TestObject[];
  /** The one child of this kind, or of this kind and name. Throws if there is none, or more. */
  child<const Name extends KindName>(kind: Name, name?: string): Found<Name>;
  status?: JsonObject;
  conditions: Condition[];
  ready?: boolean;
  message?: string;
  delete: TestObject[];
  stalled?: string;
  requeueAfterMs?: number;
  requeueAt?: Date;
}

/**
 * Runs the webhooks and `reconcile` with no cluster. Its lookups see only `objects`. `effect` does not run, so put its result in the
 * parent's status. Rejects with what the function throws, and for a spec that its schema refuses.
 *
 * @example expect((await render(website, sample)).child('Deployment').spec?.replicas).toBe(2);
 */
export async function render(
  definition: Definition,
  parent: TestObject,
  { objects = [], now }: { objects?: readonly TestObject[]; now?: Date } = {},
): Promise<Rendered> {
  const { functions, webhooks } = operatorOf(definition);
  const fn = functionFor(functions, parent);
  if (!fn && !webhooks.some(({ resource }) => sameKind(resource, parent))) {
    const known = [...functions, ...webhooks].map(({ resource }) => `${resource.kind} (${resource.apiVersion})`);
    const verb = webhooks.length > 0 ? 'takes' : 'reconciles';
    throw new UsageError(
      `${definition.name} ${verb} ${known.join(' and ')}, not ${parent.kind} (${parent.apiVersion}).`,
    );
  }
  const kinds = [...declaredKinds(fn ? [fn] : []), ...webhooks.map(({ resource }) => resource)];
  const home = parent.metadata.namespace ?? (parent.kind === 'Namespace' ? parent.metadata.name : 'default');
  const placed = (object: TestObject): KubeObject =>
    kinds.find((kind) => sameKind(kind, object))?.namespaced
      ? { ...object, metadata: { namespace: home, ...object.metadata } }
      : object;
  const source = parent.metadata.name;
  const sent = fn ? await admit(fn, { object: placed(parent), source }) : placed(parent);
  const { after, warnings } = await throughWebhooks(webhooks, sent);
  const child =
    (children: KubeObject[]): Rendered['child'] =>
    (kind, name) =>
      onlyChild(children, kind, name) as Found<typeof kind>;
  if (!fn) return { object: after, warnings, children: [], child: child([]), conditions: [], delete: [] };
  const object = await withAdmitHook(fn, { object: after, source });
  const desired = await renderAlone(fn, object, objects.map(placed), now?.getTime());
  const children = desired.children.map(({ object }) => object);
  return {
    object,
    warnings,
    children: desired.isComplete ? children : undefined,
    child: child(children),
    status: desired.fields,
    conditions: desired.conditions ?? [],
    ready: desired.ready,
    message: desired.message,
    delete: desired.deletions ?? [],
    stalled: desired.stalled,
    requeueAfterMs: desired.waitMs,
    requeueAt: desired.wakeAt === undefined ? undefined : new Date(desired.wakeAt),
  };
}

function onlyChild(children: KubeObject[], kind: KindName, name?: string): unknown {
  const isOfKind = (child: KubeObject): boolean =>
    typeof kind === 'string' ? child.kind === kind : sameKind(child, kind);
  const matches = children.filter((child) => isOfKind(child) && (name === undefined || child.metadata.name === name));
  if (matches.length === 1) return matches[0];
  const wanted = [typeof kind === 'string' ? kind : kind.kind, name].filter(Boolean).join(' ');
  const all = children.map((child) => `${child.kind} ${child.metadata.name}`).join(', ') || 'none';
  throw new UsageError(`${matches.length} children match ${wanted}. The children: ${all}.`);
}
