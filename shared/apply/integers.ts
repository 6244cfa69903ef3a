// Kubernetes holds integers of 64 bits, and JavaScript rounds those of more than 53 as it reads them.
import { PermanentError } from '../definition/permanent-error.ts';
import { formatPath, type JsonPath } from '../kube/json.ts';

export const TOO_LARGE = `is an integer beyond ±${Number.MAX_SAFE_INTEGER}, which JavaScript rounds; give it as a string`;

/** Anything larger is a float to Kubernetes as well. */
const mayBeRounded = (value: number): boolean =>
  Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) <= 2 ** 63;

/** For a number in code. One of up to 15 digits and then zeros, such as 1e18, is sent as it was written. */
export const looksRounded = (value: number): boolean => mayBeRounded(value) && Number(value.toPrecision(15)) !== value;

function findRounded(value: unknown): JsonPath | undefined {
  if (typeof value === 'number') return mayBeRounded(value) ? [] : undefined;
  if (typeof value !== 'object' || value === null) return undefined;
  for (const [key, inner] of Object.entries(value)) {
    const rest = findRounded(inner);
    if (rest) return [Array.isArray(value) ? Number(key) : key, ...rest];
  }
  return undefined;
}

/** Refuses a spec that may no longer say what its user wrote. */
export function assertExactIntegers(spec: unknown): void {
  const path = findRounded(spec);
  if (path) throw new PermanentError(`${formatPath(['spec', ...path])} ${TOO_LARGE}.`, { reason: 'InvalidSpec' });
}
