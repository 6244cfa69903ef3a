// Several functions that are built and installed as one.
import { givenSettings, refuseContradictions } from './check-settings.ts';
import { type Check, checkedBy, fields, listOf, refuse, satisfying } from './checks.ts';
import { combinedSettings } from './combine-settings.ts';
import { isFunction, workloadName } from './define.ts';
import type { FunctionDefinition, Settings } from './definition.ts';
import type { SettingsInput } from './types/input.ts';

export interface OperatorDefinition {
  name: string;
  functions: readonly [FunctionDefinition, ...FunctionDefinition[]];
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
  settings: givenSettings,
});

const operator: Check<OperatorDefinition> = (value, at) => {
  const { name, functions, settings: given } = input(value, at);
  const { timeoutMs, concurrency, sweepIntervalMs, rollout } = given;
  const [first, ...further] = functions.map((fn) => ({
    ...fn,
    settings: {
      ...fn.settings,
      ...(timeoutMs && { timeoutMs }),
      ...(concurrency && { concurrency }),
      ...(sweepIntervalMs && { sweepIntervalMs }),
      ...(rollout !== undefined && { rollout }),
    },
  }));
  if (!first) refuse('functions', 'needs at least one entry.');
  refuseSharedNames(functions);
  const settings = refuseContradictions(combinedSettings(functions, given), 'settings');
  return { name, functions: [first, ...further], settings };
};

/**
 * Makes one bundle, image and workload of several functions. Make the result the default export of its file.
 *
 * @example export default defineOperator({ name: 'postgres', functions: [cluster, database, backup] });
 */
export const defineOperator = (definition: {
  /** Names the image, the ServiceAccount and the workload. Nothing that the functions write carries it. */
  name: string;
  functions: readonly FunctionDefinition[];
  /** These come before the functions' own. */
  settings?: SettingsInput;
}): OperatorDefinition =>
  Object.defineProperty(checkedBy('defineOperator', operator, definition), DEFINED, { value: true });

export const isDefinition = (value: unknown): value is Definition =>
  isFunction(value) || (typeof value === 'object' && value !== null && DEFINED in value);

/** A lone function is installed as an operator of its own name. */
export const operatorOf = (definition: Definition): OperatorDefinition =>
  'functions' in definition
    ? definition
    : { name: definition.name, functions: [definition], settings: definition.settings };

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
