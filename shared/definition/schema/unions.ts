// A structural schema has one type for each field, so alternatives are widened into one that takes them all.
import { sameJson } from '../../kube/json.ts';
import { ANYTHING, type Structural } from './structural.ts';

export const NULL: Structural = { nullable: true };

const INT_OR_STRING: Structural = {
  'x-kubernetes-int-or-string': true,
  anyOf: [{ type: 'integer' }, { type: 'string' }],
};

/** Undefined if the alternatives mix objects, lists and scalars. */
export function unite(alternatives: Structural[]): Structural | undefined {
  const options = alternatives.filter((option) => !sameJson(option, NULL));
  const united = options.length > 0 ? widen(options) : undefined;
  return united && alternatives.some(({ nullable }) => nullable) ? orNull(united) : united;
}

/** The server checks a null against `enum` too, and no entry can match it. */
export function orNull({ enum: values, ...schema }: Structural): Structural {
  return { ...schema, nullable: true, ...(values && { allOf: [{ enum: values }] }) };
}

function widen(options: Structural[]): Structural | undefined {
  const [first = {}] = options;
  if (options.every((option) => sameJson(option, first))) return first;
  const types = new Set(
    options.flatMap((option) => (option['x-kubernetes-int-or-string'] ? ['integer', 'string'] : [option.type])),
  );
  const are = (...allowed: string[]): boolean => [...types].every((type) => allowed.includes(type ?? ''));
  if (types.has(undefined)) return ANYTHING;
  if (are('object')) return uniteObjects(options);
  if (are('array')) {
    const items = unite(options.map(({ items = ANYTHING }) => items));
    return items && { type: 'array', items };
  }
  if (types.has('object') || types.has('array')) return undefined;
  const values = options.every((option) => option.enum) && {
    enum: [...new Set(options.flatMap((option) => option.enum))],
  };
  if (types.size === 1) return { type: first.type, ...values };
  if (are('integer', 'number')) return { type: 'number', ...values };
  return {
    ...(are('integer', 'string') ? INT_OR_STRING : ANYTHING),
    ...values,
    ...sharedBy(options, ['string'], 'pattern'),
    ...sharedBy(options, ['integer', 'number'], 'minimum'),
    ...sharedBy(options, ['integer', 'number'], 'maximum'),
  };
}

/** The server applies a pattern to strings alone, and a bound to numbers, so each can stay beside other types. */
function sharedBy(options: Structural[], types: Structural['type'][], keyword: string): Structural {
  const [first, ...others] = options
    .filter((option) => types.includes(option.type) || option['x-kubernetes-int-or-string'])
    .map((option) => option[keyword]);
  return first !== undefined && others.every((other) => other === first) ? { [keyword]: first } : {};
}

function uniteObjects(options: Structural[]): Structural | undefined {
  if (!options.every(({ properties }) => properties)) return { type: 'object', ...ANYTHING };
  const properties: Record<string, Structural> = {};
  for (const key of new Set(options.flatMap((option) => Object.keys(option.properties ?? {})))) {
    // Which default holds depends on the alternative, and only zod knows that.
    const field = unite(
      options.flatMap<Structural>((option) => option.properties?.[key] ?? []).map(({ default: _, ...rest }) => rest),
    );
    if (!field) return undefined;
    properties[key] = field;
  }
  const required = Object.keys(properties).filter((key) => options.every((option) => option.required?.includes(key)));
  const isOpen = options.some((option) => option['x-kubernetes-preserve-unknown-fields']);
  return { type: 'object', properties, ...(required.length > 0 && { required }), ...(isOpen && ANYTHING) };
}
