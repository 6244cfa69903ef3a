// A chart's values. One tree of them gives both values.yaml and its schema.
import { toYaml } from '../../files/to-yaml.ts';
import type { JsonObject } from '../../kube/json.ts';

export type Value = { about: string } & ({ schema: JsonObject; initial: unknown } | { fields: Values });
export type Values = Record<string, Value>;

export const TEXT = { type: 'string' };
export const OBJECT = { type: 'object' };
export const OBJECTS = { type: 'array', items: OBJECT };
export const TEXTS = { type: 'object', additionalProperties: TEXT };
export const FLAG = { type: 'boolean' };

const mapped = <Result>(values: Values, map: (value: Value) => Result): Record<string, Result> =>
  Object.fromEntries(Object.entries(values).map(([key, value]) => [key, map(value)]));

/** Helm would pass over a misspelt value in silence. */
export const schemaOf = (values: Values): { properties: JsonObject } & JsonObject => ({
  type: 'object',
  additionalProperties: false,
  properties: mapped(values, (value) => ({
    description: value.about,
    ...('fields' in value ? schemaOf(value.fields) : value.schema),
  })),
});

export const valuesYaml = (values: Values): string =>
  Object.entries(values)
    .map(([key, value]) => {
      const body =
        'fields' in value
          ? toYaml([{ [key]: null }]).replace(' null', '') + valuesYaml(value.fields).replace(/^(?=.)/gm, '  ')
          : toYaml([{ [key]: value.initial }]);
      return `# ${value.about}\n${body}`;
    })
    .join('');

/** For a list, a map or an optional text, null is how Helm's users say "none". */
const mayBeNull = (value: Value): boolean =>
  'initial' in value && (typeof value.initial === 'object' || value.initial === '');

/** A template that refuses any other null. Helm drops such a key before it reads the schema. */
export const nullChecks = (values: Values, above: string[] = []): string =>
  Object.entries(values)
    .filter(([, value]) => !mayBeNull(value))
    .map(([key, value]) => {
      const path = [...above, key];
      const message =
        `The value ${path.join('.')} is null or missing. Set it, or leave it out to get the default. ` +
        'In place of --reuse-values, give --reset-then-reuse-values.';
      const isNull = `kindIs "invalid" (index .Values ${path.map((each) => `"${each}"`).join(' ')})`;
      const check = `{{- if ${isNull} }}{{ fail "${message}" }}{{ end }}\n`;
      return check + ('fields' in value ? nullChecks(value.fields, path) : '');
    })
    .join('');
