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
