// zod's checks as OpenAPI keywords. A check that has none is left to zod, and fails in the parent's status.
import type { $ZodChecks, $ZodType } from 'zod/v4/core';
import { valueAt } from '../../kube/json.ts';
import { toGoPattern } from './go-pattern.ts';
import type { Structural } from './structural.ts';

type CheckDef = $ZodChecks['_zod']['def'];

const FORMATS: Record<string, string> = {
  cidrv4: 'cidr',
  cidrv6: 'cidr',
  date: 'date',
  datetime: 'date-time',
  email: 'email',
  guid: 'uuid',
  ipv4: 'ipv4',
  ipv6: 'ipv6',
  url: 'uri',
  uuid: 'uuid',
};

/** zod checks these by parsing, and takes more than its pattern for them says, if it has one. */
const PARSED: Record<string, RegExp> = { cidrv6: /:/, ipv6: /:/, url: /^[a-zA-Z][-+.a-zA-Z0-9]*:/ };

export function checksOf({ _zod: { def } }: $ZodType): CheckDef[] {
  // A schema such as z.email() or z.int() is its own first check.
  const checks = [...('check' in def ? [def] : []), ...(def.checks ?? []).map((check) => check._zod.def)] as CheckDef[];
  // Checks after a .trim() or the like apply to another value than the server sees.
  const rewrite = checks.findIndex(({ check }) => check === 'overwrite');
  return rewrite < 0 ? checks : checks.slice(0, rewrite);
}

export function lengthLimits(schema: $ZodType, unit: 'Length' | 'Items'): Structural {
  const checks = checksOf(schema);
  const exact = checks.flatMap((def) => (def.check === 'length_equals' ? def.length : []));
  const least = checks.flatMap((def) => (def.check === 'min_length' ? def.minimum : [])).concat(exact);
  const most = checks.flatMap((def) => (def.check === 'max_length' ? def.maximum : [])).concat(exact);
  return {
    ...(least.length > 0 && { [`min${unit}`]: Math.max(...least) }),
    ...(most.length > 0 && { [`max${unit}`]: Math.min(...most) }),
  };
}

export function stringSchema(schema: $ZodType): Structural {
  const formats = checksOf(schema).filter((def) => def.check === 'string_format');
  // The server's date-time needs seconds and a zone.
  const known = formats.find(
    (def) => FORMATS[def.format] && !valueAt(def, ['local']) && valueAt(def, ['precision']) !== -1,
  );
  // The server's formats take more than zod's, such as a time with an offset, so each comes with its pattern.
  const [pattern, ...further] = formats.flatMap((def) => {
    const expression = PARSED[def.format] ?? def.pattern;
    return (expression && toGoPattern(expression)) || [];
  });
  return {
    type: 'string',
    ...lengthLimits(schema, 'Length'),
    ...(known && { format: FORMATS[known.format] }),
    ...(pattern && { pattern }),
    ...(further.length > 0 && { allOf: further.map((other) => ({ pattern: other })) }),
  };
}

export function numberSchema(schema: $ZodType): Structural {
  const checks = checksOf(schema);
  const formats = checks.flatMap((def) => (def.check === 'number_format' ? def.format : []));
  const isInteger = formats.some((format) => format.includes('int'));
  const lower = checks
    .filter((def) => def.check === 'greater_than')
    .sort((a, b) => Number(b.value) - Number(a.value))[0];
  const upper = checks.filter((def) => def.check === 'less_than').sort((a, b) => Number(a.value) - Number(b.value))[0];
  // For fractions, the server's rounding differs from zod's.
  const step = checks
    .filter((def) => def.check === 'multiple_of')
    .find(({ value }) => isInteger && Number.isInteger(value));
  return {
    type: isInteger ? 'integer' : 'number',
    ...(formats.includes('int32') && { format: 'int32' }),
    ...(formats.includes('uint32') && { minimum: 0, maximum: 2 ** 32 - 1 }),
    ...(lower &&
      Number.isFinite(lower.value) && { minimum: lower.value, ...(!lower.inclusive && { exclusiveMinimum: true }) }),
    ...(upper &&
      Number.isFinite(upper.value) && { maximum: upper.value, ...(!upper.inclusive && { exclusiveMaximum: true }) }),
    ...(step && { multipleOf: Math.abs(Number(step.value)) }),
  };
}
