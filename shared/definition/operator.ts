// Several functions and webhooks that are built and installed as one.
import { UsageError } from '../kube/errors.ts';
import { valueAt } from '../kube/json.ts';
import { givenSettings, settings as loneSettings, refuseContradictions } from './check-settings.ts';
import { type Check, checkedBy, fields, listOf, refuse, satisfying } from './checks.ts';
import { combinedSettings } from './combine-settings.ts';
import { isFunction, workloadName } from './define.ts';
import type { FunctionDefinition, Settings } from './definition.ts';
import type { SettingsInput } from './types/input.ts';
import { hasWebhooks } from './versions.ts';
import { isWebhook, type WebhookDefinition } from './webhook.ts';

export interface OperatorDefinition {
  name: string;
  /** With none, only the webhooks' pod is installed. */
  functions: readonly FunctionDefinition[];
  webhooks: readonly WebhookDefinition[];
  /** Of the pod that they share. Its timeout and concurrency are the highest of theirs. */
  settings: Settings;
}

/** What a file exports. */
export type Definition = FunctionDefinition | OperatorDefinition;

// A file may hold its own copy of this module.
const DEFINED = Symbol.for('stillpoint.operator');

const input = fields({
  name: workloadName,
  functions: listOf(satisfying<FunctionDefinition>(isFunction, 'a result of defineFunction')),
  webhooks: listOf(satisfying<WebhookDefinition>(isWebhook, 'a result of defineWebhook')),
  settings: givenSettings,
});

const operator: Check<OperatorDefinition> = (value, at) => {
  const { name, functions, webhooks, settings: given } = input(value, at);
  const { timeoutMs, concurrency, sweepIntervalMs, rollout } = given;
  const overridden = functions.map((fn) => ({
    ...fn,
    settings: {
      ...fn.settings,
      ...(timeoutMs && { timeoutMs }),
      ...(concurrency && { concurrency }),
      ...(sweepIntervalMs && { sweepIntervalMs }),
      ...(rollout !== undefined && { rollout }),
    },
  }));
  if (functions.length + webhooks.length === 0)
    refuse('functions', 'needs at least one entry, unless webhooks has one.');
  const doubled = webhooks.find((one, index) => webhooks.findIndex((other) => other.name === one.name) < index);
  if (doubled) refuse('webhooks', `has two that are named ${doubled.name}.`);
  refuseSharedNames(functions);
  const settings =
    functions.length > 0
      ? refuseContradictions(combinedSettings(functions, given), 'settings')
      : loneSettings(valueAt(value, ['settings']), 'settings');
  return { name, functions: overridden, webhooks, settings };
};

/**
 * Makes one bundle, image and workload of several functions and webhooks. Make the result the default export of its file.
 *
 * @example export default defineOperator({ name: 'postgres', functions: [cluster, database, backup] });
 */
export const defineOperator = (definition: {
  /** Names the image, the ServiceAccount and the workload. Nothing that the functions write carries it. */
  name: string;
  functions: readonly FunctionDefinition[];
  webhooks?: readonly WebhookDefinition[];
  /** These come before the functions' own. */
  settings?: SettingsInput;
}): OperatorDefinition =>
  Object.defineProperty(checkedBy('defineOperator', operator, definition), DEFINED, { value: true });

export const isDefinition = (value: unknown): value is Definition =>
  isFunction(value) || (typeof value === 'object' && value !== null && DEFINED in value);

export const LONE_WEBHOOK =
  'A webhook needs an operator. Write: defineOperator({ name, functions: [], webhooks: [it] })';

/** A lone function is installed as an operator of its own name. */
export function operatorOf(definition: Definition): OperatorDefinition {
  if (isWebhook(definition as unknown)) throw new UsageError(LONE_WEBHOOK);
  if (valueAt(definition, ['functions'])) return definition as OperatorDefinition;
  if (!valueAt(definition, ['resource']))
    throw new UsageError(
      'Give the result of defineFunction or defineOperator, which a file has as its default export.',
    );
  const fn = definition as FunctionDefinition;
  return { name: fn.name, functions: [fn], webhooks: [], settings: fn.settings };
}

export const hasFunctions = ({ functions }: OperatorDefinition): boolean => functions.length > 0;

/** Whether it needs the pod that serves webhooks: for those of its own, or for a function's `admit` or `versions`. */
export const servesWebhooks = ({ functions, webhooks }: OperatorDefinition): boolean =>
  webhooks.length > 0 || functions.some(hasWebhooks);

export const functionsOf = (definitions: readonly Definition[]): FunctionDefinition[] =>
  definitions.flatMap((definition) => operatorOf(definition).functions);

function refuseSharedNames(functions: readonly FunctionDefinition[]): void {
  const holders = new Map<string, string>();
  for (const { name, resource } of functions) {
    // The API server serves a CRD only if no other of its group has any of these.
    const words = resource.own ? [resource.kind.toLowerCase(), resource.plural, ...resource.shortNames] : [];
    const claims = [name, ...new Set(words.map((word) => `${word}.${resource.own && resource.group}`))];
    for (const claim of claims) {
      const holder = holders.get(claim);
      if (claim === holder) refuse('functions', `has two that are named ${name}.`);
      if (holder) refuse('functions', `has two, ${holder} and ${name}, whose kinds are both called ${claim}.`);
      holders.set(claim, name);
    }
  }
}
