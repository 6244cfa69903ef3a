// The kinds that a function declares: its parent, what it owns and what it reads.
import type { ZodType } from 'zod';
import { builtinResource, pluralOf, type ResourceInfo } from '../kube/builtin-kinds.ts';
import { isRecord, valueAt } from '../kube/json.ts';
import { invalidLabel, type Labels } from '../kube/labels.ts';
import type { TypeRef } from '../kube/objects.ts';
import {
  type Check,
  fields,
  flag,
  integerFrom,
  listOf,
  mapOf,
  matching,
  oneOf,
  optional,
  refuse,
  satisfying,
  text,
  withDefault,
} from './checks.ts';
import type { Converters, ForeignResource, OwnedKind, OwnResource, ReadKind, Rule } from './definition.ts';

const LABEL = '[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?';
const WORD = '[a-z]([-a-z0-9]{0,61}[a-z0-9])?';

const word = (example: string): Check<string> =>
  matching(new RegExp(`^${WORD}$`), `lower-case letters and digits, such as "${example}"`);
export const kindName = matching(
  /^[A-Z][A-Za-z0-9]{0,58}$/,
  'a name in CamelCase of up to 59 characters, such as "ConfigMap"',
);
const group = matching(new RegExp(`^(?=.{1,189}$)${LABEL}(\\.${LABEL})+$`), 'a domain, such as "example.com"');
const apiVersion = matching(
  new RegExp(`^(${LABEL}(\\.${LABEL})*/${WORD}|v1)$`),
  '"v1", or a group and a version, such as "apps/v1"',
);
const schema = satisfying<ZodType>((value) => !!valueAt(value, ['_zod']), 'a zod 4 schema, such as z.object({})');
const pathUnder = (root: string): Check<string> =>
  matching(new RegExp(`^\\.(${root})(\\.[^.[\\]]+)+$`), `a path such as ".${root.split('|')[0]}.replicas"`);
const no = withDefault(flag, false);

const labels: Check<Labels> = (value, at) => {
  const checked = mapOf(text)(value, at);
  const invalid = invalidLabel(checked);
  return invalid ? refuse(at, `has ${JSON.stringify(invalid.join('='))}, which is not a valid label.`) : checked;
};

const location = { plural: optional(word('websites')), scope: optional(oneOf('Namespaced', 'Cluster')) };
const type = { apiVersion, kind: kindName, ...location };

export const celRules: Check<Rule[]> = listOf(
  fields({
    rule: matching(/\S/, 'a CEL expression, such as "self == oldSelf"'),
    message: optional(matching(/^.*\S.*$/, 'one line of text')),
    messageExpression: optional(text),
    reason: optional(oneOf('FieldValueInvalid', 'FieldValueForbidden', 'FieldValueRequired', 'FieldValueDuplicate')),
    fieldPath: optional(text),
    optionalOldSelf: optional(flag),
  }),
);

const converter = satisfying<Converters['up']>((value) => typeof value === 'function', 'a function');
const converters = { up: converter, down: converter };
const convertedVersion = fields({ spec: schema, ...converters, status: optional(fields({ schema, ...converters })) });

const ownFields = fields({
  group,
  version: word('v1alpha1'),
  kind: kindName,
  ...location,
  spec: schema,
  status: optional(schema),
  nameSchema: optional(schema),
  shortNames: listOf(word('web')),
  categories: listOf(word('all')),
  description: optional(text),
  columns: listOf(
    fields({
      name: matching(/\S/, 'a heading'),
      jsonPath: matching(/^\./, 'a path that starts with a dot, such as ".spec.replicas"'),
      type: optional(oneOf('string', 'integer', 'number', 'boolean', 'date')),
      description: optional(text),
      priority: optional(integerFrom(0)),
    }),
  ),
  rules: celRules,
  scale: optional(
    fields({
      specReplicasPath: pathUnder('spec'),
      statusReplicasPath: pathUnder('status'),
      labelSelectorPath: optional(pathUnder('status|spec')),
    }),
  ),
  alsoServed: listOf(word('v1beta1')),
  versions: mapOf(convertedVersion, word('v1alpha1')),
});

const foreignFields = fields({
  ...type,
  labels,
  when: optional(
    satisfying<NonNullable<ForeignResource['when']>>((value) => typeof value === 'function', 'a function'),
  ),
  status: optional(flag),
});

function located<Given extends TypeRef & { plural?: string; scope?: string }>(
  { scope, ...given }: Given,
  at: string,
): Omit<Given, 'scope'> & ResourceInfo {
  const builtin = builtinResource(given);
  const namespaced = scope ? scope === 'Namespaced' : (builtin?.namespaced ?? true);
  const plural = given.plural ?? builtin?.plural ?? pluralOf(given.kind);
  if (builtin && (namespaced !== builtin.namespaced || plural !== builtin.plural)) {
    refuse(at, `gives the built-in ${given.kind} another plural or scope than it has. Leave them out.`);
  }
  return { ...given, plural, namespaced };
}

export const parentKind: Check<OwnResource | ForeignResource> = (value, at) => {
  if (isRecord(value) && 'apiVersion' in value) {
    if ('spec' in value) refuse(at, 'has apiVersion and spec. For a kind of your own, give group and version instead.');
    return { own: false, ...located(foreignFields(value, at), at) };
  }
  const own = ownFields(value, at);
  const doubled = [own.version, ...own.alsoServed].find((version, index, all) => all.indexOf(version) < index);
  if (doubled) refuse(`${at}.alsoServed`, `repeats the version ${doubled}.`);
  const repeated = [own.version, ...own.alsoServed].find((version) => Object.hasOwn(own.versions, version));
  if (repeated) refuse(`${at}.versions`, `repeats the version ${repeated}.`);
  return { own: true, ...located({ ...own, apiVersion: `${own.group}/${own.version}` }, at) };
};

export const ownedKind: Check<OwnedKind> = (value, at) => located(fields({ ...type, anywhere: no })(value, at), at);

export const labelledKind: Check<TypeRef & ResourceInfo & { labels: Labels }> = (value, at) =>
  located(fields({ ...type, labels })(value, at), at);

const watch: Check<Labels | false> = (value, at) =>
  isRecord(value) ? labels(value, at) : withDefault(flag, true)(value, at) && {};

export const readKind: Check<ReadKind> = (value, at) => {
  const read = located(fields({ ...type, anywhere: no, labels, watch, patch: no, delete: no })(value, at), at);
  return { ...read, watch: read.watch && { ...read.watch, ...read.labels } };
};
