// These schemas leave defaults to the server that admits the child, and have no descriptions, to keep a CRD small.
import * as z from 'zod';

export const string = z.string();
export const int = z.int();
export const boolean = z.boolean();
export const strings = z.array(string);
export const stringMap = z.record(string, string);

/** An object whose every field is optional. `.extend()` adds the required ones. */
export const optional = <Shape extends z.ZodRawShape>(shape: Shape) => z.object(shape).partial();

/** Names a large schema by the type that children have, which spares the compiler a comparison of the two. */
export type ObjectOf<Fields> = z.ZodObject<{
  [Key in keyof Fields]-?: undefined extends Fields[Key]
    ? z.ZodOptional<z.ZodType<NonNullable<Fields[Key]>, NonNullable<Fields[Key]>>>
    : z.ZodType<Fields[Key], Fields[Key]>;
}>;

const quantityText = string.regex(
  /^[+-]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$/,
  'must be a quantity, such as 500m or 2Gi',
);

/** `2`, `'500m'` or `'2Gi'`. */
export const quantity = z.union([int, quantityText]);

// People write `cpu: 0.5`, which a pod takes and an int-or-string does not.
export const quantities = z.record(string, z.union([z.number(), quantityText]));

/** A container's `requests` and `limits`. */
export const resources = optional({
  requests: quantities,
  limits: quantities,
  claims: z.array(optional({ request: string }).extend({ name: string })),
});

export const requirement = <const Operator extends string>(...operators: Operator[]) =>
  optional({ values: strings }).extend({ key: string, operator: z.enum(operators) });

/** `matchLabels` and `matchExpressions`. */
export const labelSelector = optional({
  matchLabels: stringMap,
  matchExpressions: z.array(requirement('In', 'NotIn', 'Exists', 'DoesNotExist')),
});

// `kubectl create --dry-run` writes a name and `creationTimestamp: null` into templates.
export const templateMetadata = optional({
  name: string,
  labels: stringMap,
  annotations: stringMap,
  creationTimestamp: string,
});

export const localReference = optional({ name: string });
export const fieldRef = optional({ apiVersion: string }).extend({ fieldPath: string });
export const resourceFieldRef = optional({ containerName: string, divisor: quantity }).extend({ resource: string });
