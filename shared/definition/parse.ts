import type { ZodType } from 'zod';
import { formatPath, type JsonPath } from '../kube/json.ts';
import { PermanentError } from './permanent-error.ts';

const SHOWN_ISSUES = 5;

/** @param root The field that `value` stands in, with which each complaint begins. */
export async function parseWith(schema: ZodType, value: unknown, root: string, reason: string): Promise<unknown> {
  const parsed = await schema.safeParseAsync(value);
  if (parsed.success) return parsed.data;
  const { issues } = parsed.error;
  const lines = issues
    .slice(0, SHOWN_ISSUES)
    .map(({ path, message }) => `${formatPath([root, ...path] as JsonPath)}: ${message}`);
  if (issues.length > SHOWN_ISSUES) lines.push(`and ${issues.length - SHOWN_ISSUES} more`);
  throw new PermanentError(lines.join('; '), { reason });
}
