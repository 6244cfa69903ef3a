// A zod schema as a tree from which values can be made. A CRD's schema will not do: it has no examples and no unions.
import { type $ZodType, type $ZodTypes, globalRegistry, safeParse } from 'zod/v4/core';
import { checksOf, lengthLimits } from '../../../definition/schema/constraints.ts';
import { toStructural } from '../../../definition/schema/from-zod.ts';
import type { Structural } from '../../../definition/schema/structural.ts';
import { type JsonObject, valueAt } from '../../../kube/json.ts';

interface Traits {
  /** Of the nearest field, which hints at what it holds. */
  name: string;
  isOptional: boolean;
  isNullable: boolean;
  /** By `.meta({ sticky: true })`: an earlier value is meant to leave a trace. */
  isSticky: boolean;
  /** Its default, and then `.meta({ examples })`. */
  examples: unknown[];
  accepts(value: unknown): boolean;
}

type Form =
  | { type: 'object'; properties: Record<string, Shape> }
  | { type: 'list'; item: Shape; least: number }
  | { type: 'map'; key: Shape; item: Shape }
  | { type: 'union'; variants: Shape[] }
  | { type: 'scalar'; limits: Structural; patterns: RegExp[] }
  /** The schema does not say what it holds. */
  | { type: 'opaque' };

export type Shape = Traits & Form;
export type Scalar = Extract<Shape, { type: 'scalar' }>;

const defOf = (schema: $ZodType): $ZodTypes['_zod']['def'] => (schema as $ZodTypes)._zod.def;

export function shapeOf(schema: $ZodType, name: string): Shape {
  const layers = layersOf(schema);
  // `.catch()` takes anything, though the API server does not.
  const strict = layers[layers.findLastIndex((layer) => defOf(layer).type === 'catch') + 1] ?? schema;
  const defaults = layers.map((layer) => (defOf(layer) as { defaultValue?: unknown }).defaultValue);
  return {
    name,
    isOptional: !!schema._zod.optin,
    isNullable: layers.some((layer) => defOf(layer).type === 'nullable'),
    isSticky: layers.some((layer) => metaOf(layer, 'sticky') === true),
    examples: [...defaults, ...layers.flatMap(examplesOf)].filter((value) => value !== undefined),
    accepts: (value) => passes(strict, value),
    ...formOf(layers.at(-1) ?? schema, name),
  };
}

function passes(schema: $ZodType, value: unknown): boolean {
  try {
    return safeParse(schema, value).success;
  } catch {
    // An asynchronous check. The whole spec is checked later.
    return true;
  }
}

const metaOf = (schema: $ZodType & { meta?(): JsonObject | undefined }, key: string): unknown =>
  valueAt(schema.meta?.() ?? globalRegistry.get(schema), [key]);

function examplesOf(schema: $ZodType): unknown[] {
  const examples = metaOf(schema, 'examples');
  return Array.isArray(examples) ? examples : [];
}

/** The schema, and each one that it wraps. */
function layersOf(schema: $ZodType): $ZodType[] {
  const inner = innerOf(schema);
  return inner ? [schema, ...layersOf(inner)] : [schema];
}

function innerOf(schema: $ZodType): $ZodType | undefined {
  const def = defOf(schema);
  if (def.type === 'pipe') return ['transform', 'unknown'].includes(defOf(def.in).type) ? def.out : def.in;
  // z.json() is lazy, has no type, and contains itself.
  if (def.type === 'lazy') return toStructural(schema, '').type ? def.getter() : undefined;
  return 'innerType' in def ? def.innerType : undefined;
}

function formOf(schema: $ZodType, name: string): Form {
  const def = defOf(schema);
  switch (def.type) {
    case 'object':
      return Object.keys(def.shape).length === 0 && def.catchall && defOf(def.catchall).type !== 'never'
        ? { type: 'opaque' }
        : objectOf(Object.entries(def.shape));
    case 'intersection': {
      const sides = [def.left, def.right].map((side) => shapeOf(side, name));
      const properties = sides.flatMap((side) => (side.type === 'object' ? Object.entries(side.properties) : []));
      return { type: 'object', properties: Object.fromEntries(properties) };
    }
    case 'array':
      return {
        type: 'list',
        item: shapeOf(def.element, name),
        least: Number(lengthLimits(schema, 'Items').minItems ?? 0),
      };
    case 'record': {
      const keys = def.partial ? undefined : def.keyType._zod.values;
      if (keys) return objectOf([...keys].map((key) => [String(key), def.valueType]));
      return { type: 'map', key: shapeOf(def.keyType, `${name} key`), item: shapeOf(def.valueType, name) };
    }
    case 'union': {
      const options = def.options.filter((option) => defOf(option).type !== 'null');
      return { type: 'union', variants: options.map((option) => shapeOf(option, name)) };
    }
    default: {
      const limits = toStructural(schema, name);
      const patterns = checksOf(schema).flatMap((check) => (check.check === 'string_format' && check.pattern) || []);
      const template = def.type === 'template_literal' && schema._zod.pattern;
      return limits.type || limits.enum
        ? { type: 'scalar', limits, patterns: template ? [template] : patterns }
        : { type: 'opaque' };
    }
  }
}

const objectOf = (fields: [string, $ZodType][]): Form => ({
  type: 'object',
  properties: Object.fromEntries(fields.map(([key, field]) => [key, shapeOf(field, key)])),
});
