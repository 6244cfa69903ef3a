import { invalidResult } from '../../definition/permanent-error.ts';
import { describe, type ObjectRef } from '../../kube/objects.ts';
import { remembered } from '../../kube/remembered.ts';
import { type DesiredChild, type InvalidChild, isAmong } from './desired.ts';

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
  const ranks = ranksOf(byKey);
  const awaited = new Set([...byKey.values()].flatMap(({ after }) => after));
  return [...byKey.values()].map((child) => {
    if (child.after.length === 0 && !awaited.has(child.key)) return child;
    const mustGoFirst = isDeletedWithParent(child) && child.after.some((key) => isDeletedWithParent(byKey.get(key)));
    return { ...child, rank: ranks.get(child), needsFinalizer: child.needsFinalizer || mustGoFirst };
  });
}

const isDeletedWithParent = (child: DesiredChild | undefined): boolean =>
  !!child && !child.options.retain && !child.options.patch;

function ranksOf(byKey: ReadonlyMap<string, DesiredChild>): Map<DesiredChild, number> {
  const ranks = new Map<DesiredChild, number>();
  const entered = new Set<DesiredChild>();
  const rankOf = (child: DesiredChild | undefined): number => {
    if (!child) return 0;
    return remembered(ranks, child, () => {
      if (entered.has(child)) throw invalidResult(`${describe(child.ref)} waits, through \`after\`, for itself.`);
      entered.add(child);
      return 1 + Math.max(0, ...child.after.map((key) => rankOf(byKey.get(key))));
    });
  };
  for (const child of byKey.values()) rankOf(child);
  return ranks;
}
