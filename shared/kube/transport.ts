import { setTimeout as sleep } from 'node:timers/promises';
import { type Connection, CredentialsError } from './connection.ts';
import { KubeError, messageOf } from './errors.ts';
import {
  type Answer,
  type ApiRequest,
  type ExchangeScope,
  exchange,
  OversizedAnswer,
  StaleSocket,
} from './exchange.ts';
import { tryParseJson, valueAt } from './json.ts';
import { warningsIn } from './warnings.ts';

export type { ApiRequest };

export interface RequestScope extends ExchangeScope {
  /** Told of each answer's code, or 0 when none came. */
  observe?(method: string, code: number): void;
  /** Told of each Warning header. */
  warn?(warning: string, request: ApiRequest): void;
}

export interface Reply {
  /** The parsed JSON, or for a streamed request, the `IncomingMessage`. */
  body: unknown;
  bytes: number;
}

const MAX_ATTEMPTS = 4;
// The server asks for up to 32 s. Past this much in all, the caller is told, and the wait holds for its next try.
const LONGEST_WAIT_MS = 40_000;

/** Sends a request and parses the answer. Anything but a 2xx with JSON is a `KubeError`. */
export async function send(connection: Connection, request: ApiRequest, scope: RequestScope): Promise<Reply> {
  for (let attempt = 1, waitedMs = 0; ; attempt++) {
    const waitMs = connection.retryAfter.remainingMs(request);
    waitedMs += waitMs;
    if (waitedMs > LONGEST_WAIT_MS)
      throw failure(request, 429, `the server is busy, and asks to wait ${Math.ceil(waitMs / 1000)} s more`);
    if (waitMs > 0)
      await sleep(waitMs, undefined, { signal: scope.signal }).catch(() => scope.signal?.throwIfAborted());
    const answer = await connection.slots.run(() => sendOnce(connection, request, scope));
    const { statusCode: code = 0, headers } = answer.response;
    scope.observe?.(request.method, code);
    connection.retryAfter.learn(request, answer.response);
    if (headers.warning) for (const warning of warningsIn(headers.warning)) scope.warn?.(warning, request);
    if (code === 401) connection.expire(answer.session);
    const isSentAgain = code === 429 ? attempt < MAX_ATTEMPTS : code === 401 && attempt === 1;
    if (!isSentAgain) return interpret(request, answer);
  }
}

const sendOnce = (connection: Connection, request: ApiRequest, scope: RequestScope): Promise<Answer> =>
  exchange(connection, request, scope)
    .catch((error: unknown) => resendIfStale(error, connection, request, scope))
    .catch((error: unknown) => {
      scope.observe?.(request.method, error instanceof OversizedAnswer ? 200 : 0);
      scope.signal?.throwIfAborted();
      if (error instanceof OversizedAnswer) throw error;
      if (error instanceof CredentialsError) throw failure(request, 0, error.message);
      throw failure(request, 0, `no answer from ${connection.route} (${messageOf(error).trim()})`);
    });

async function resendIfStale(
  error: unknown,
  connection: Connection,
  request: ApiRequest,
  scope: RequestScope,
): Promise<Answer> {
  if (!(error instanceof StaleSocket)) throw error;
  // Whatever closed this one has probably closed the others.
  connection.dropIdleSockets();
  if (!isRepeatable(request)) throw error;
  const answer = await exchange(connection, request, scope);
  // The conflict may be with our own first attempt, and callers take a 409 to mean that nothing was written.
  if (answer.response.statusCode === 409) throw error;
  return answer;
}

/** Whether it does no harm if the first attempt did arrive. A JSON patch could append or remove twice. */
function isRepeatable({ method, body }: ApiRequest): boolean {
  if (Array.isArray(body)) return body.some(({ path }) => path === '/metadata/resourceVersion');
  return method !== 'POST';
}

function interpret(request: ApiRequest, { response, content }: Answer): Reply {
  if (!content) return { body: response, bytes: 0 };
  const { statusCode: code = 0 } = response;
  const text = content.toString();
  const body = tryParseJson(text);
  if (code >= 200 && code < 300) {
    if (body === undefined) throw failure(request, 0, 'the answer is not JSON');
    return { body, bytes: content.length };
  }
  if (valueAt(body, ['kind']) !== 'Status') throw failure(request, code, `HTTP ${code} ${text.trim().slice(0, 200)}`);
  throw failure(request, code, String(valueAt(body, ['message']) ?? `HTTP ${code}`), body);
}

function failure({ method, path, purpose }: ApiRequest, code: number, cause: string, status?: unknown): KubeError {
  return new KubeError(method, code, `Could not ${purpose ?? `${method} ${path}`}: ${cause}`, status);
}
