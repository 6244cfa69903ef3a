// Makes a value fit a schema.
import { fieldOf, type Structural, withDefaults } from '../../definition/schema/structural.ts';
import { isRecord, valueAt } from '../../kube/json.ts';

const ZEROES = { object: {}, array: [], string: '', integer: 0, number: 0, boolean: false };

/** Without what the API server would drop. */
export function pruned(value: unknown, schema: Structural): unknown {
  const { items } = schema;
  if (Array.isArray(value)) return items ? value.map((item) => pruned(item, items)) : value;
  if (!isRecord(value)) return value;
  const entries = Object.entries(value).flatMap(([key, item]) => {
    const field = fieldOf(schema, key);
    if (!field) return schema['x-kubernetes-preserve-unknown-fields'] ? [[key, item]] : [];
    return item === null && !field.nullable ? [] : [[key, pruned(item, field)]];
  });
  return Object.fromEntries(entries);
}

/** With defaults, and an empty value for each required field that is missing. */
export const completed = (value: unknown, schema: Structural): unknown =>
  withDefaults(withRequired(value, schema), schema);

function withRequired(value: unknown, schema: Structural): unknown {
  const { items, required = [] } = schema;
  if (Array.isArray(value)) return items ? value.map((item) => withRequired(item, items)) : value;
  if (!isRecord(value)) return value;
  const entries = [...new Set([...Object.keys(value), ...required])].map((key) => {
    const field = fieldOf(schema, key) ?? {};
    const given = Object.hasOwn(value, key)
      ? valueAt(value, [key])
      : (field.enum?.[0] ?? ZEROES[field.type ?? 'string']);
    return [key, withRequired(given, field)];
  });
  return Object.fromEntries(entries);
}
