// Every small change that a schema allows to a sample. A spec is the sample with some of them.
import type { $ZodType } from 'zod/v4/core';
import { isRecord, type JsonObject, type JsonPath, sameJson, valueAt } from '../../../kube/json.ts';
import { embeddedValues } from './known.ts';
import { type Shape, shapeOf } from './shape.ts';
import { Values } from './values.ts';

export interface Edit {
  /** Such as `spec.ports[].name`. */
  field: string;
  path: JsonPath;
  /** Left out, so is the field. */
  value?: unknown;
  /** What must be there for the field to have a place, outermost first. */
  holders: Holder[];
  /** It gives a whole type of Kubernetes, which only the API server can judge. */
  isEmbedded: boolean;
}

interface Holder {
  path: JsonPath;
  value: unknown;
  fits(present: unknown): boolean;
}

export interface Catalogue {
  edits: Edit[];
  /** The fields with no fields inside them. */
  leaves: string[];
  /** Those of them for which no value could be made. */
  barren: string[];
  sticky: string[];
  guesses: ReadonlySet<string>;
}

type Place = Pick<Edit, 'field' | 'path' | 'holders'> & {
  /** What the names of the fields inside it begin with. */
  stem: string;
};

export function catalogueOf(schema: $ZodType, sample: unknown): Catalogue {
  const values = new Values();
  const edits: Edit[] = [];
  const [fields, barren, sticky] = [new Set<string>(), new Set<string>(), new Set<string>()];

  function offer(shape: Shape, current: unknown, { field, path, holders }: Place, mayGo: boolean): void {
    const offered = values.all(shape, current).filter((value) => !sameJson(value, current));
    const isEmbedded = !!embeddedValues(shape.type === 'list' ? shape.item : shape, current);
    fields.add(field);
    if (shape.isSticky) sticky.add(field);
    if (values.plain(shape.type === 'list' ? shape.item : shape, current).length === 0) barren.add(field);
    edits.push(...offered.map((value) => ({ field, path, holders, value, isEmbedded })));
    if (mayGo && current !== undefined) edits.push({ field, path, holders, isEmbedded: false });
  }

  function descend(shape: Shape, given: unknown, place: Place): void {
    if (embeddedValues(shape, given)) return;
    const fits = (value: unknown): boolean =>
      shape.type === 'list'
        ? Array.isArray(value) && value.length > 0
        : isRecord(value) && (shape.type !== 'map' || Object.keys(value).length > 0);
    const current = fits(given) ? given : values.plain(shape).find(fits);
    if (current === undefined && shape.type !== 'union') return;
    const holders = [...place.holders, { path: place.path, value: current, fits }];
    const visit = (inner: Shape, step: string | number, field: string, stem: string, mayGo: boolean): void => {
      const [value, below] = [valueAt(current, [step]), { field, stem, holders, path: [...place.path, step] }];
      // What tells the members of a union apart changes only with the member.
      const isConstant = field !== place.field && !mayGo && inner.type === 'scalar' && inner.limits.enum?.length === 1;
      if (!isConstant && (inner.type !== 'opaque' || field !== place.field)) offer(inner, value, below, mayGo);
      descend(inner, value, below);
    };
    if (shape.type === 'list') visit(shape.item, 0, place.field, `${place.stem}[]`, false);
    if (shape.type === 'map')
      visit(shape.item, Object.keys(current as object)[0] ?? '', place.field, `${place.stem}.*`, false);
    if (shape.type === 'object') {
      for (const [key, inner] of Object.entries(shape.properties))
        visit(inner, key, `${place.stem}.${key}`, `${place.stem}.${key}`, inner.isOptional);
    }
    for (const variant of shape.type === 'union' ? shape.variants : []) {
      const value = given !== undefined && variant.accepts(given) ? given : values.plain(variant)[0];
      const choice = { path: place.path, value, fits: variant.accepts };
      descend(variant, value, { ...place, holders: [...place.holders, choice] });
    }
  }

  const [root, top] = [shapeOf(schema, 'spec'), { field: 'spec', stem: 'spec', path: [], holders: [] }];
  if (root.type !== 'object') offer(root, sample, top, false);
  descend(root, sample, top);
  const leaves = [...fields].filter((field) => ![...fields].some((other) => other !== field && isWithin(other, field)));
  return {
    edits,
    leaves,
    barren: leaves.filter((field) => barren.has(field)),
    sticky: [...sticky],
    guesses: values.guesses,
  };
}

const plainName = (field: string): string => `${field.replace(/\[\d*\]|\.\*/g, '')}.`;

/** Whether it is that field, or one inside it. The marks of lists and maps may be left out. */
export const isWithin = (field: string, outer: string): boolean => plainName(field).startsWith(plainName(outer));

/** Whether one of the two is within the other. */
export const overlaps = (field: string, other: string): boolean => isWithin(field, other) || isWithin(other, field);

export const edited = (spec: unknown, edits: readonly Edit[]): unknown =>
  edits.reduce((result, edit) => withAt(withPlaceFor(result, edit), edit.path, edit.value), spec);

export const withPlaceFor = (spec: unknown, { holders }: Edit): unknown =>
  holders.reduce(
    (result, { path, value, fits }) => (fits(valueAt(result, path)) ? result : withAt(result, path, value)),
    spec,
  );

function withAt(root: unknown, [step, ...rest]: JsonPath, value: unknown): unknown {
  if (step === undefined) return value;
  const inner = withAt(valueAt(root, [step]), rest, value);
  if (Array.isArray(root)) return root.with(Number(step), inner);
  const { [step]: _old, ...others } = (root ?? {}) as JsonObject;
  return inner === undefined ? others : { ...(root as JsonObject), [step]: inner };
}
