// zod's own JSON Schema is not structural (it has $ref, typed anyOf and patterns that Go refuses), and its errors have
// no path. So this reads the schema's definition, by duck typing, since the author's zod may be another copy.
import {
  type $ZodObjectDef,
  type $ZodRecordDef,
  type $ZodType,
  type $ZodTypes,
  globalRegistry,
  safeParse,
} from 'zod/v4/core';
import { UsageError } from '../../kube/errors.ts';
import { type JsonObject, sameJson, valueAt } from '../../kube/json.ts';
import { celRules } from '../check-kinds.ts';
import { lengthLimits, numberSchema, stringSchema } from './constraints.ts';
import { toGoPattern } from './go-pattern.ts';
import { ANYTHING, type Structural, withDefaults } from './structural.ts';
import { NULL, orNull, unite } from './unions.ts';

interface Place {
  path: string;
  /** The schemas on the way here. */
  within: readonly $ZodType[];
  defaults: boolean;
}

const DEEPEST = 200;

const INSTEAD: Record<string, string> = {
  bigint: 'z.int()',
  date: 'z.iso.datetime()',
  map: 'z.record()',
  set: 'z.array()',
  tuple: 'z.array() or z.object()',
};

export function cannotExpress(path: string, what: string, advice: string): never {
  throw new UsageError(`${path}: a CRD cannot express ${what}. ${advice}`);
}

/** Describes what `schema` takes as input. */
export const toStructural = (schema: $ZodType, path: string, { defaults = true } = {}): Structural =>
  convert(schema, { path, within: [], defaults });

function convert(schema: $ZodType, place: Place): Structural {
  if (place.within.includes(schema) || place.within.length > DEEPEST) {
    cannotExpress(place.path, 'a schema that contains itself', 'Use z.unknown() where it recurs.');
  }
  return annotated(bare(schema, { ...place, within: [...place.within, schema] }), schema, place.path);
}

const below = (place: Place, step: string): Place => ({ ...place, path: place.path + step });

function bare(schema: $ZodType, place: Place): Structural {
  const { def } = (schema as $ZodTypes)._zod;
  switch (def.type) {
    case 'string':
      return stringSchema(schema);
    case 'template_literal':
      return { type: 'string', pattern: schema._zod.pattern && toGoPattern(schema._zod.pattern) };
    case 'number':
      return numberSchema(schema);
    case 'boolean':
      return { type: 'boolean' };
    case 'null':
      return NULL;
    case 'enum':
    case 'literal':
      return oneOf(
        [...(schema._zod.values ?? [])].filter((value) => value !== undefined).map((value) => literal(value, place)),
        place,
      );
    case 'any':
    case 'unknown':
      return ANYTHING;
    case 'custom':
      return 'Class' in schema._zod.bag
        ? cannotExpress(place.path, 'z.instanceof()', 'A resource holds only JSON.')
        : ANYTHING;
    case 'array':
      return { type: 'array', items: convert(def.element, below(place, '[]')), ...lengthLimits(schema, 'Items') };
    case 'object':
      return object(def, place);
    case 'record':
      return record(def, place);
    case 'union':
      return oneOf(
        def.options.map((option) => convert(option, place)),
        place,
      );
    case 'intersection':
      return both(convert(def.left, place), convert(def.right, place), place);
    case 'nullable':
      return orNull(convert(def.innerType, place));
    case 'default':
    case 'prefault':
      return defaulted(def, place);
    case 'optional':
    case 'nonoptional':
    case 'readonly':
    case 'catch':
      return convert(def.innerType, place);
    case 'pipe':
      return convert(def.in._zod.def.type === 'transform' ? def.out : def.in, place);
    case 'lazy':
      return isAnyJson(schema, def.getter()) ? orNull(ANYTHING) : convert(def.getter(), place);
    default:
      return cannotExpress(
        place.path,
        `z.${def.type}()`,
        INSTEAD[def.type] ? `Use ${INSTEAD[def.type]}.` : 'A resource holds only JSON.',
      );
  }
}

function annotated(
  structural: Structural,
  schema: $ZodType & { meta?(): JsonObject | undefined },
  path: string,
): Structural {
  const { description, rules, maxProperties, ...rest } = schema.meta?.() ?? globalRegistry.get(schema) ?? {};
  const validations = [...(structural['x-kubernetes-validations'] ?? []), ...celRules(rules, `${path}'s rules`)];
  return {
    ...structural,
    ...(typeof description === 'string' && { description }),
    // zod has no bound for a record, and the server needs one to allow a CEL rule over its entries.
    ...(typeof maxProperties === 'number' && { maxProperties }),
    ...(validations.length > 0 && { 'x-kubernetes-validations': validations }),
    ...Object.fromEntries(Object.entries(rest).filter(([key]) => key.startsWith('x-kubernetes-'))),
  };
}

function literal(value: unknown, place: Place): Structural {
  if (value === null) return NULL;
  const type = Number.isInteger(value) ? 'integer' : typeof value;
  const isJson = type === 'string' || type === 'integer' || type === 'number' || type === 'boolean';
  return isJson ? { type, enum: [value] } : cannotExpress(place.path, `a ${type}`, 'A resource holds only JSON.');
}

const oneOf = (options: Structural[], { path }: Place): Structural =>
  unite(options) ??
  cannotExpress(path, 'this union as one type', 'Give each form a field of its own, or write z.unknown().pipe(union).');

function object({ shape, catchall }: Pick<$ZodObjectDef, 'shape' | 'catchall'>, place: Place): Structural {
  const fields = Object.entries(shape);
  const rest = catchall && catchall._zod.def.type !== 'never' ? convert(catchall, below(place, '.*')) : undefined;
  if (rest && fields.length === 0) return mapOf(rest);
  if (rest && !sameJson(rest, ANYTHING)) {
    cannotExpress(
      place.path,
      'named fields beside a typed catchall',
      'Use z.looseObject(), or a z.record() of its own.',
    );
  }
  const properties = Object.fromEntries(fields.map(([key, field]) => [key, convert(field, below(place, `.${key}`))]));
  const required = fields.filter(([, field]) => !field._zod.optin).map(([key]) => key);
  return { type: 'object', properties, ...(required.length > 0 && { required }), ...rest };
}

const mapOf = (values: Structural): Structural =>
  sameJson(values, ANYTHING) ? { type: 'object', ...ANYTHING } : { type: 'object', additionalProperties: values };

function record({ keyType, valueType, partial, mode }: $ZodRecordDef, place: Place): Structural {
  if (mode === 'loose') return mapOf(ANYTHING);
  const keys = keyType._zod.values;
  if (!keys || partial) return mapOf(convert(valueType, below(place, '.*')));
  return object({ shape: Object.fromEntries([...keys].map((key) => [key, valueType])) }, place);
}

function both(left: Structural, right: Structural, { path }: Place): Structural {
  const isClash = ([key, field]: [string, Structural]): boolean => !sameJson(field, right.properties?.[key] ?? field);
  if (!left.properties || !right.properties || Object.entries(left.properties).some(isClash)) {
    cannotExpress(path, 'this intersection', 'Write one z.object(), with .extend() if you like.');
  }
  const required = [...new Set([...(left.required ?? []), ...(right.required ?? [])])];
  const rules = [left, right].flatMap((side) => side['x-kubernetes-validations'] ?? []);
  return {
    ...left,
    ...right,
    properties: { ...left.properties, ...right.properties },
    ...(required.length > 0 && { required }),
    ...(rules.length > 0 && { 'x-kubernetes-validations': rules }),
  };
}

function defaulted(def: { innerType: $ZodType; defaultValue: unknown }, place: Place): Structural {
  const inner = convert(def.innerType, place);
  // A getter, which calls the author's function each time.
  const value = def.defaultValue;
  if (!place.defaults) return inner;
  if (!sameJson(value, def.defaultValue)) {
    cannotExpress(
      place.path,
      'a default that differs each time',
      'Make the field optional, and generate the value with once().',
    );
  }
  const [issue] = safeParse(def.innerType, value).error?.issues ?? [];
  if (issue) {
    cannotExpress(
      place.path,
      `a default that is not valid input (${issue.message})`,
      'Correct it, or after a transform, use .prefault().',
    );
  }
  // The server checks CEL rules against a default before it fills in the defaults inside it.
  return { ...inner, default: withDefaults(value, inner) };
}

/** z.json() is a lazy union of the four scalars, a list of itself and a record of itself. */
function isAnyJson(lazy: $ZodType, inner: $ZodType): boolean {
  const { def } = (inner as $ZodTypes)._zod;
  const nameOf = ({ _zod: { def: option } }: $ZodType): string =>
    (valueAt(option, ['element']) ?? valueAt(option, ['valueType']) ?? lazy) === lazy ? option.type : '';
  return def.type === 'union' && def.options.map(nameOf).sort().join() === 'array,boolean,null,number,record,string';
}
