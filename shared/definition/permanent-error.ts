// A function file may hold its own copy of this module, so `instanceof` cannot be trusted.
const PERMANENT = Symbol.for('stillpoint.permanent');

/**
 * Says "no": the message goes to the parent's status, and nothing is retried until something changes.
 *
 * @example throw new PermanentError('spec.replicas cannot shrink. Set it back to 3.', { reason: 'ScaleDownRefused' });
 */
export class PermanentError extends Error {
  override name = 'PermanentError';
  /** The reason of the parent's conditions, in CamelCase. */
  readonly reason: string;
  /** For an effect whose "no" comes from outside, where a change sends no event: it is run again, with backoff. */
  readonly retry: boolean;

  constructor(message: string, options: ErrorOptions & { reason?: string; retry?: boolean } = {}) {
    super(message, options);
    this.reason = options.reason ?? 'Refused';
    this.retry = options.retry ?? false;
    Object.defineProperty(this, PERMANENT, { value: true });
  }
}

export const isPermanent = (error: unknown): error is PermanentError => error instanceof Error && PERMANENT in error;

/** The function asked for something that Stillpoint cannot do. */
export const invalidResult = (message: string): PermanentError =>
  new PermanentError(message, { reason: 'InvalidResult' });
