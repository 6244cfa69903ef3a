import { sameKind, type TypeRef } from '../kube/objects.ts';
import { ownedKind, parentKind, readKind } from './check-kinds.ts';
import { policyRule, settings } from './check-settings.ts';
import { type Check, checkedBy, fields, listOf, matching, optional, refuse, satisfying } from './checks.ts';
import type { FunctionDefinition } from './definition.ts';
import type { AdmitResult, Admits, AdmitVerdict, Versions } from './types/admit-and-versions.ts';
import type { EffectResult, FinalizeResult, Result } from './types/hooks.ts';
import type {
  Chooser,
  FunctionInput,
  HookReturn,
  OwnedInput,
  ReadInput,
  ResourceInput,
  Verdicts,
} from './types/input.ts';

// A function file may hold its own copy of this module.
const DEFINED = Symbol.for('stillpoint.function');

// The name goes into Knative Services, revisions, sources and Triggers, which have 63 characters with their suffixes.
export const workloadName = matching(
  /^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$/,
  'up to 40 lower-case letters, digits and hyphens, with a letter first, such as "website"',
);

const hook = <Name extends keyof FunctionDefinition>(): Check<NonNullable<FunctionDefinition[Name]>> =>
  satisfying((value) => typeof value === 'function', 'a function');

const distinct =
  <Kind extends TypeRef>(check: Check<Kind>): Check<Kind[]> =>
  (value, at) => {
    const kinds = listOf(check)(value, at);
    const doubled = kinds.find((kind, index) => kinds.findIndex((other) => sameKind(kind, other)) < index);
    return doubled ? refuse(at, `names ${doubled.kind} twice. Give each kind once, in one version.`) : kinds;
  };

const definitionFields = fields({
  name: workloadName,
  resource: parentKind,
  owns: distinct(ownedKind),
  reads: distinct(readKind),
  reconcile: hook<'reconcile'>(),
  effect: optional(hook<'effect'>()),
  finalize: optional(hook<'finalize'>()),
  admit: optional(hook<'admit'>()),
  rbac: listOf(policyRule),
  settings,
});

const definition: Check<FunctionDefinition> = (value, at) => {
  const fn = definitionFields(value, at);
  if (fn.admit && !fn.resource.own)
    refuse('admit', `is for a kind of your own, and ${fn.resource.kind} is someone else's.`);
  return fn;
};

type Declared<Resource, Owns, Reads> = { resource: Resource; owns: Owns; reads: Reads };

/** A hook without a parameter is checked once before its answer is known, if the answer holds a `readyWhen`. */
type Pending = NonNullable<unknown> | undefined;

/**
 * Defines how one kind is reconciled. Make the result the default export of its file, or give it to `defineOperator`.
 *
 * @example
 * export default defineFunction({
 *   name: 'note',
 *   resource: { group: 'example.com', version: 'v1', kind: 'Note', spec: z.object({ text: z.string() }) },
 *   owns: [{ apiVersion: 'v1', kind: 'ConfigMap' }],
 *   reconcile: ({ parent: { metadata, spec } }) => ({
 *     children: [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: metadata.name }, data: { text: spec.text } }],
 *   }),
 * });
 */
export function defineFunction<
  const Resource extends ResourceInput,
  const Owns extends readonly OwnedInput[] = [],
  const Reads extends readonly ReadInput[] = [],
  const Reconciled extends HookReturn<Result<Declared<Resource, Owns, Reads>>> = Pending,
  const Effected extends HookReturn<EffectResult<Declared<Resource, Owns, Reads>>> = undefined,
  const Finalized extends HookReturn<FinalizeResult> = undefined,
  const Chosen = unknown,
  const Admitted extends HookReturn<AdmitResult<Resource>> = undefined,
  Specs = unknown,
  Statuses = unknown,
>(
  input: {
    resource: Resource & Chooser<Chosen> & Versions<Chosen, Specs, Statuses>;
    owns?: Owns;
    reads?: Reads;
  } & FunctionInput<NoInfer<Declared<Resource, Owns, Reads>>, Reconciled, Effected, Finalized> &
    Admits<NoInfer<Resource>, Admitted> &
    NoInfer<AdmitVerdict<Resource, Admitted>> &
    NoInfer<Verdicts<Declared<Resource, Owns, Reads>, Reconciled, Effected, Finalized>>,
): FunctionDefinition {
  return Object.defineProperty(checkedBy('defineFunction', definition, input), DEFINED, { value: true });
}

export const isFunction = (value: unknown): value is FunctionDefinition =>
  typeof value === 'object' && value !== null && DEFINED in value;
