// The API reference of a function's kind, in Markdown.
import { isRecord, recordsAt, valueAt } from '../kube/json.ts';
import { crdOf } from './crd.ts';
import type { FunctionDefinition } from './definition.ts';
import type { Structural } from './schema/structural.ts';

interface Field {
  path: string;
  schema: Structural;
  isRequired: boolean;
}

/** Stillpoint's own, which no user reads or writes. */
const LEDGER = 'status.stillpoint';

/** Every served version, the stored one first. */
export function referenceOf(fn: FunctionDefinition): string {
  const { spec } = crdOf(fn, {});
  const [group, scope] = [valueAt(spec, ['group']), valueAt(spec, ['scope'])];
  const sections = recordsAt(spec, ['versions']).map((version) => {
    const root = valueAt(version, ['schema', 'openAPIV3Schema']) as Structural;
    const rows = fieldsIn(root, '').filter(({ path }) => /^(spec|status)\b/.test(path) && !isLedger(path));
    return [
      `## ${fn.resource.kind} (${group}/${version.name})`,
      [asText(root.description), scope === 'Cluster' ? 'It is cluster-scoped.' : 'It is namespaced.'].join(' ').trim(),
      ['| Field | Type | Default | Description |', '| --- | --- | --- | --- |', ...rows.map(rowOf)].join('\n'),
    ].join('\n\n');
  });
  return `${sections.join('\n\n')}\n`;
}

const isLedger = (path: string): boolean => path === LEDGER || path.startsWith(`${LEDGER}.`);

function fieldsIn({ properties = {}, required = [], items, additionalProperties }: Structural, at: string): Field[] {
  if (items) return fieldsIn(items, `${at}[]`);
  const named = Object.entries(properties).flatMap(([name, schema]) => {
    const path = at ? `${at}.${name}` : name;
    return [{ path, schema, isRequired: required.includes(name) }, ...fieldsIn(schema, path)];
  });
  return isRecord(additionalProperties) ? [...named, ...fieldsIn(additionalProperties, `${at}.*`)] : named;
}

function rowOf({ path, schema, isRequired }: Field): string {
  const fallback =
    schema.default === undefined ? (isRequired ? 'Required' : '') : asCode(JSON.stringify(schema.default));
  const rules = (schema['x-kubernetes-validations'] ?? []).map(({ rule }) => `Must satisfy ${asCode(rule)}.`);
  const description = [asText(schema.description), ...rules].join(' ').trim();
  return `| ${asCode(path)} | ${typeOf(schema)} | ${fallback} | ${description} |`;
}

function typeOf(schema: Structural): string {
  if (schema.enum) return schema.enum.map((value) => asCode(JSON.stringify(value))).join(' or ');
  if (schema.items) return `list of ${typeOf(schema.items)}`;
  if (isRecord(schema.additionalProperties)) return `map of ${typeOf(schema.additionalProperties)}`;
  if (schema['x-kubernetes-int-or-string']) return 'integer or string';
  return schema.type ?? 'any';
}

/** With nothing left that Markdown, HTML or a table would act on. */
const asText = (text = ''): string =>
  text
    .trim()
    .replace(/\s+/g, ' ')
    .replace(/[\\`*_[\]<>|&~$!{}]|^[#+=-]|(?<=^\d+)[.)]/g, '\\$&');

function asCode(text: string): string {
  const fence = '`'.repeat(1 + Math.max(0, ...(text.match(/`+/g) ?? []).map((run) => run.length)));
  const padding = fence.length > 1 ? ' ' : '';
  return fence + padding + text.replace(/\s*\n\s*/g, ' ').replaceAll('|', '\\|') + padding + fence;
}
