// One connection to a broker, whose errors are put in Kafka's own words.
import type { ConnectionOptions } from 'node:tls';
import { type API, Connection, type ProtocolError, ResponseError } from '@platformatic/kafka';
import { PermanentError } from 'stillpoint';

export interface Address {
  host: string;
  port: number;
  tls: ConnectionOptions | undefined;
  signal: AbortSignal;
}

export const TIMEOUT_MS = 15_000;

/** Asking again would get the same answer. */
const REFUSALS = ['INVALID_CONFIG', 'INVALID_REQUEST', 'INVALID_TOPIC_EXCEPTION', 'POLICY_VIOLATION'];

export class Session {
  readonly #connection: Connection;

  private constructor(connection: Connection) {
    this.#connection = connection;
  }

  static async open({ host, port, tls, signal }: Address): Promise<Session> {
    signal.throwIfAborted();
    const connection = new Connection('stillpoint', { ...(tls && { tls }), requestTimeout: TIMEOUT_MS });
    // The request that it interrupts fails as well.
    connection.on('error', () => {});
    signal.addEventListener('abort', () => connection.close(), { once: true });
    try {
      await connection.connect(host, port);
      return new Session(connection);
    } catch (error) {
      await connection.close();
      throw error instanceof Error && error.cause instanceof Error
        ? new Error(`${error.message} ${error.cause.message}`)
        : error;
    }
  }

  close(): Promise<void> {
    return this.#connection.close();
  }

  /** Rejects unless every error in the answer is one of the `tolerated`. */
  async send<Request extends unknown[], Response>(
    api: API<Request, Response>,
    request: NoInfer<Request>,
    tolerated: string[] = [],
  ): Promise<Response> {
    try {
      return await api.async(this.#connection, ...request);
    } catch (error) {
      if (!(error instanceof ResponseError)) throw error;
      const fault = (error.errors as ProtocolError[]).find(({ apiId }) => !tolerated.includes(apiId));
      if (!fault) return error.response;
      const message = `Kafka answered ${fault.apiId}: ${fault.serverErrorMessage || fault.message}`;
      throw REFUSALS.includes(fault.apiId)
        ? new PermanentError(message, { reason: 'KafkaRefused' })
        : new Error(message);
    }
  }
}
