import type { KindName } from '../definition/definition.ts';
import { type Definition, functionsOf } from '../definition/operator.ts';
import { admit, withAdmitHook } from '../files/admit.ts';
import { UsageError } from '../kube/errors.ts';
import type { JsonObject } from '../kube/json.ts';
import { type Condition, type KubeObject, sameKind } from '../kube/objects.ts';
import { renderAlone } from '../reconcile/preview.ts';
import { declaredKinds, type Found, functionFor, type TestObject } from './objects.ts';

/** What `reconcile` returned. */
export interface Rendered {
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
 * Runs `reconcile` with no cluster. Its lookups see only `objects`. `effect` does not run, so put its result in the
 * parent's status. Rejects with what the function throws, and for a spec that its schema refuses.
 *
 * @example expect((await render(website, sample)).child('Deployment').spec?.replicas).toBe(2);
 */
export async function render(
  definition: Definition,
  parent: TestObject,
  { objects = [], now }: { objects?: readonly TestObject[]; now?: Date } = {},
): Promise<Rendered> {
  const functions = functionsOf([definition]);
  const fn = functionFor(functions, parent);
  if (!fn) {
    const known = functions.map(({ resource }) => `${resource.kind} (${resource.apiVersion})`).join(' and ');
    throw new UsageError(`${definition.name} reconciles ${known}, not ${parent.kind} (${parent.apiVersion}).`);
  }
  const kinds = declaredKinds([fn]);
  const home = parent.metadata.namespace ?? (parent.kind === 'Namespace' ? parent.metadata.name : 'default');
  const placed = (object: TestObject): KubeObject =>
    kinds.find((kind) => sameKind(kind, object))?.namespaced
      ? { ...object, metadata: { namespace: home, ...object.metadata } }
      : object;
  const source = parent.metadata.name;
  const object = await admit(fn, { object: placed(parent), source });
  const desired = await renderAlone(
    fn,
    await withAdmitHook(fn, { object, source }),
    objects.map(placed),
    now?.getTime(),
  );
  const children = desired.children.map(({ object }) => object);
  return {
    children: desired.isComplete ? children : undefined,
    child: (kind, name) => onlyChild(children, kind, name) as Found<typeof kind>,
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
