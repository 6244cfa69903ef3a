import { isRecord, recordsAt, valueAt } from './json.ts';
import type { TypeRef } from './objects.ts';

export interface Cause {
  field: string;
  reason: string;
  message: string;
}

// The server reports an unknown field, a wrong type or a doubled list key as 500, though no retry can help.
const MALFORMED_OBJECT = /failed to create typed (patch|live) object|failed to convert new object|cannot be handled as/;
// So it does a doubled nodePort, and an object past the limit of etcd (1.5 MB) or of its client (2 MB).
const UNSTORABLE_OBJECT = /duplicate nodePort|etcdserver: request is too large|(send|received) message larger than max/;
const PERMANENT_CODES = new Set([400, 405, 406, 413, 415, 422]);

/** A request that the API server refused, or, with code 0, never answered. */
export class KubeError extends Error {
  override name = 'KubeError';
  readonly method: string;
  readonly code: number;
  /** The Status that came back, if one did. */
  readonly #status: unknown;

  constructor(method: string, code: number, message: string, status?: unknown) {
    super(message);
    this.method = method;
    this.code = code;
    this.#status = status;
  }

  /** Whether the same request may succeed later. Rights and quotas change, so 403 counts. */
  get transient(): boolean {
    if (PERMANENT_CODES.has(this.code) || MALFORMED_OBJECT.test(this.message)) return false;
    return this.method === 'GET' || !UNSTORABLE_OBJECT.test(this.message);
  }

  /** For a 404: the resource, in the plural, of the object that is missing. A missing kind or a proxy names none. */
  get missingResource(): string | undefined {
    const details = valueAt(this.#status, ['details']);
    return this.code === 404 && isRecord(details) && details.name ? String(details.kind) : undefined;
  }

  /** For a 410 on a page of a list: where to go on, in a newer snapshot. */
  get continueToken(): string | undefined {
    const token = valueAt(this.#status, ['metadata', 'continue']);
    return this.code === 410 && token ? String(token) : undefined;
  }

  get causes(): Cause[] {
    return recordsAt(this.#status, ['details', 'causes']).map(({ field = '', reason = '', message = '' }) => ({
      field: String(field),
      reason: String(reason),
      message: String(message),
    }));
  }
}

export class MissingKindError extends Error {
  override name = 'MissingKindError';
  readonly type: TypeRef;

  constructor({ apiVersion, kind }: TypeRef) {
    super(`The cluster does not serve ${kind} (${apiVersion}). Install its CRD, or correct the apiVersion.`);
    this.type = { apiVersion, kind };
  }
}

/** A mistake that the user can mend. The command line prints its message and no stack. */
export class UsageError extends Error {
  override name = 'UsageError';
}

export const hasCode = (error: unknown, code: number): error is KubeError =>
  error instanceof KubeError && error.code === code;

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export function unlessKindIsMissing(error: unknown): undefined {
  if (error instanceof MissingKindError) return undefined;
  throw error;
}

/** Without the message, which may hold a Secret's value, and is logged once that is taken out. */
export const framesOf = (error: unknown): string | undefined =>
  error instanceof Error
    ? error.stack
        ?.split('\n')
        .filter((line) => /^\s+at /.test(line))
        .join('\n')
    : undefined;

const MAX_CAUSES = 4;

/** `fetch` says only "fetch failed", and leaves the rest to its cause. A refusal by the API server has been put in words already. */
export function messageWithCauses(error: unknown): string {
  let [message, cause] = [messageOf(error), error];
  for (let depth = 0; depth < MAX_CAUSES && cause instanceof Error; depth++) {
    cause = cause.cause ?? (cause instanceof AggregateError ? cause.errors[0] : undefined);
    if (!(cause instanceof Error || typeof cause === 'string') || cause instanceof KubeError) break;
    if (!message.includes(messageOf(cause)))
      message = [message.replace(/\.$/, ''), messageOf(cause)].filter(Boolean).join(': ');
  }
  return message;
}
