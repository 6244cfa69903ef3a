import { describe, type ObjectRef } from '../../kube/objects.ts';
import { remembered } from '../observe/reader.ts';
import { type DesiredChild, type InvalidChild, isAmong } from './desired.ts';
import { invalidResult } from './kinds.ts';

/** Resolves each child's `after`. Refuses a child that is returned twice, and one that could never go. */
export function withDependencies(children: readonly DesiredChild[], invalid: readonly InvalidChild[]): DesiredChild[] {
  const namesakes = new Map<string, DesiredChild[]>();
  for (const child of children) remembered(namesakes, `${child.ref.kind}/${child.ref.name}`, () => []).push(child);
  const keysOf = (named: ObjectRef, { ref }: DesiredChild): string[] => {
    const { kind, name, namespace } = named;
    const matches = namesakes.get(`${kind}/${name}`)?.filter((one) => !namespace || one.ref.namespace === namespace);
    if (matches?.length) return matches.map(({ key }) => key);
    if (isAmong(invalid, named)) return [`${kind} ${name}`];
    throw invalidResult(`${describe(ref)} waits for ${kind} ${name}, which is not among the children.`);
  };
  const byKey = new Map<string, DesiredChild>();
  for (const child of children) {
    if (byKey.has(child.key)) throw invalidResult(`${describe(child.ref)} is returned twice.`);
    const after = (child.options.after ?? []).flatMap((named) => keysOf(named as ObjectRef, child));
    byKey.set(child.key, { ...child, after });
  }
  assertNoCycle(byKey);
  return [...byKey.values()];
}

function assertNoCycle(byKey: ReadonlyMap<string, DesiredChild>): void {
  const cleared = new Set<DesiredChild>();
  const trail = new Set<DesiredChild>();
  const visit = (child: DesiredChild | undefined): void => {
    if (!child || cleared.has(child)) return;
    if (trail.has(child)) throw invalidResult(`${describe(child.ref)} waits, through \`after\`, for itself.`);
    trail.add(child);
    for (const key of child.after) visit(byKey.get(key));
    cleared.add(child);
  };
  for (const child of byKey.values()) visit(child);
}
