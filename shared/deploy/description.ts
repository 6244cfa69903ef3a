import { functionsOf, type OperatorDefinition } from '../definition/operator.ts';
import type { TypeRef } from '../kube/objects.ts';

/** One line for a chart or a bundle. */
export function descriptionOf(operators: readonly OperatorDefinition[]): string {
  const about = (verb: string, hooks: readonly { resource: TypeRef }[]): string[] =>
    hooks.length > 0 ? [`${verb} ${[...new Set(hooks.map(({ resource }) => resource.kind))].join(', ')}`] : [];
  const webhooks = operators.flatMap((operator) => operator.webhooks);
  return [...about('Reconciles', functionsOf(operators)), ...about('Admits', webhooks)].join('. ');
}
