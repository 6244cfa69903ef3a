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

  constructor(message: string, options: ErrorOptions & { reason?: string } = {}) {
    super(message, options);
    this.reason = options.reason ?? 'Refused';
    Object.defineProperty(this, PERMANENT, { value: true });
  }
}

export const isPermanent = (error: unknown): error is PermanentError => error instanceof Error && PERMANENT in error;

/** The function asked for something that Stillpoint cannot do. */
export const invalidResult = (message: string): PermanentError =>
  new PermanentError(message, { reason: 'InvalidResult' });
