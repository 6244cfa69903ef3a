// Custom kinds as the text of a TypeScript module.
import type { DefinedKind, FieldSchema } from './custom-kinds.ts';

const HEADER = `// Made by \`stillpoint types\`. Run it again when the CRDs change.
import type * as stillpoint from 'stillpoint';
`;

/** Every object has these, whatever its schema says. */
const COMMON_FIELDS = ['apiVersion', 'kind', 'metadata'];

export const moduleOf = (kinds: readonly DefinedKind[]): string => [HEADER, ...kinds.map(declarationOf)].join('\n');

function declarationOf({ apiVersion, kind, plural, scope, schema }: DefinedKind): string {
  const own = Object.entries(schema.properties ?? {}).filter(([name]) => !COMMON_FIELDS.includes(name));
  // An object is created without its status, even where the schema requires one.
  const required = schema.required?.filter((name) => name !== 'status');
  const members = membersOf({ ...schema, properties: Object.fromEntries(own), required });
  const type = [apiVersion, kind, scope].map(literal).join(', ');
  const entries = Object.entries({ apiVersion, kind, plural, scope }).map(([key, text]) => `${key}: ${literal(text)},`);
  return [
    `export interface ${kind} ${block(members)}\n`,
    ...commentOf(schema),
    `export const ${kind}: stillpoint.CustomKind<${type}, ${kind}> = ${block(entries)};\n`,
  ].join('\n');
}

const literal = (value: unknown): string => JSON.stringify(value);

const block = (lines: string[]): string => `{\n${lines.join('\n').replace(/^/gm, '  ')}\n}`;

/** The first paragraph, on one line, since whole descriptions run to megabytes. */
function commentOf({ description }: FieldSchema): string[] {
  const [paragraph = ''] = description?.trim().split(/\n\s*\n/) ?? [];
  return paragraph ? [`/** ${paragraph.replace(/\s+/g, ' ').replaceAll('*/', '*\\/')} */`] : [];
}

function membersOf(schema: FieldSchema): string[] {
  const { properties, required, additionalProperties: others } = schema;
  const members = Object.entries(properties ?? {}).flatMap(([name, field]) => {
    const key = /^[a-z_$][\w$]*$/i.test(name) ? name : literal(name);
    const isRequired = required?.includes(name) && field.default === undefined;
    return [...commentOf(field), `${key}${isRequired ? '' : '?'}: ${typeOf(field)};`];
  });
  const isOpen = others || schema['x-kubernetes-preserve-unknown-fields'] || schema['x-kubernetes-embedded-resource'];
  if (!isOpen) return members;
  const isMap = members.length === 0 && others && others !== true;
  return [...members, `[key: string]: ${isMap ? typeOf(others) : 'unknown'};`];
}

const typeOf = (schema: FieldSchema): string => choicesOf(schema).join(' | ');

function choicesOf(schema: FieldSchema): string[] {
  const { type, items, nullable } = schema;
  if (nullable) return [...new Set([...choicesOf({ ...schema, nullable: false }), 'null'])];
  if (schema.enum?.length && type !== 'object' && type !== 'array') return [...new Set(schema.enum.map(literal))];
  if (schema['x-kubernetes-int-or-string']) return ['number', 'string'];
  if (type === 'array') {
    const choices = choicesOf(items ?? {});
    return [choices.length > 1 ? `(${choices.join(' | ')})[]` : `${choices[0]}[]`];
  }
  if (type === 'object') {
    const members = membersOf(schema);
    return [members.length > 0 ? block(members) : 'object'];
  }
  return [type === 'integer' ? 'number' : (type ?? 'unknown')];
}
