export { defineFunction } from './definition/define.ts';
export type { FunctionDefinition } from './definition/definition.ts';
export { kindOf } from './definition/kind-of.ts';
export { defineOperator, type OperatorDefinition } from './definition/operator.ts';
export { PermanentError } from './definition/permanent-error.ts';
export type { Context, EffectContext, Parent, Result } from './definition/types/hooks.ts';
export type { Arriving, Child, Container, CustomKind, Live, Patch, PodSpec } from './definition/types/kinds.ts';
export { defineWebhook, type WebhookDefinition } from './definition/webhook.ts';
