import http, { type ClientRequest, type IncomingMessage } from 'node:http';
import https from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Connection, type Credentials, CredentialsError } from './connection.ts';
import { KubeError, messageOf } from './errors.ts';
import { tryParseJson, valueAt } from './json.ts';

export interface ApiRequest {
  method: string;
  /** With its query, and already escaped. */
  path: string;
  body?: unknown;
  headers?: Record<string, string>;
  /** Names the request in an error, such as `read Deployment shop/web`. */
  purpose?: string;
  /** A longer answer is dropped unread, with an `OversizedAnswer`. */
  maxBytes?: number;
  /** A successful answer is handed over as it arrives, on a socket that leaves the pool. */
  streamed?: boolean;
}

export interface RequestScope {
  signal?: AbortSignal;
  headers?: Record<string, string>;
  /** The deadline of each request. */
  timeoutMs?: number;
  /** Told of each answer's code, or 0 when none came. */
  observe?(method: string, code: number): void;
}

export interface Reply {
  /** The parsed JSON, or for a streamed request, the `IncomingMessage`. */
  body: unknown;
  bytes: number;
}

export class OversizedAnswer extends Error {}

interface Answer {
  response: IncomingMessage;
  /** Missing from a stream. */
  content?: Buffer;
}

const DEFAULT_TIMEOUT_MS = 15_000;
const MAX_ATTEMPTS = 4;
const LONGEST_RETRY_AFTER_S = 10;

/** Sends a request and parses the answer. Anything but a 2xx with JSON is a `KubeError`. */
export async function send(connection: Connection, request: ApiRequest, scope: RequestScope): Promise<Reply> {
  for (let attempt = 1; ; attempt++) {
    const answer = await exchange(connection, request, scope).catch((error: unknown) => {
      scope.observe?.(request.method, error instanceof OversizedAnswer ? 200 : 0);
      scope.signal?.throwIfAborted();
      if (error instanceof OversizedAnswer) throw error;
      if (error instanceof CredentialsError) throw failure(request, 0, error.message);
      throw failure(request, 0, `no answer from ${connection.server.origin} (${messageOf(error).trim()})`);
    });
    const { statusCode: code = 0, headers } = answer.response;
    scope.observe?.(request.method, code);
    const seconds = Number(headers['retry-after'] ?? 1);
    if (code === 429 && attempt < MAX_ATTEMPTS && seconds <= LONGEST_RETRY_AFTER_S) {
      await sleep(seconds * 1000, undefined, { signal: scope.signal });
    } else if (code === 401 && attempt === 1) {
      connection.forgetCredentials();
    } else {
      return interpret(request, answer);
    }
  }
}

function begin(
  { server, endpoint }: Connection,
  { agent, auth, headers }: Credentials,
  request: ApiRequest,
  extraHeaders: RequestScope['headers'],
): ClientRequest {
  const options = {
    hostname: endpoint.hostname,
    port: endpoint.port,
    agent,
    auth,
    method: request.method,
    path: server.pathname.replace(/\/$/, '') + request.path,
    headers: {
      accept: 'application/json',
      'content-type': 'application/json',
      'user-agent': 'stillpoint',
      ...(request.streamed && { connection: 'close' }),
      ...headers,
      ...extraHeaders,
      ...request.headers,
    },
  };
  const body = request.body === undefined ? undefined : toBody(request.body);
  return (server.protocol === 'http:' ? http : https).request(options).end(body);
}

/** An apply is parsed as YAML, which refuses these characters or folds them as line breaks, unless they are escaped. */
const toBody = (value: unknown): string =>
  JSON.stringify(value).replace(
    /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );

/** With plain listeners: a signal and an async iterator for each request cost more than the request itself. */
function exchange(connection: Connection, request: ApiRequest, scope: RequestScope): Promise<Answer> {
  const { timeoutMs = DEFAULT_TIMEOUT_MS, signal } = scope;
  const { maxBytes = Number.POSITIVE_INFINITY } = request;
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    let outgoing: ClientRequest | undefined;
    let sentAt = 0;
    let isOver = false;
    const finish = (): void => {
      isOver = true;
      clearTimeout(timer);
      signal?.removeEventListener('abort', fail);
    };
    const fail = (error: unknown): void => {
      if (!isOver) outgoing?.destroy();
      finish();
      reject(error);
    };
    const succeed = (answer: Answer): void => {
      finish();
      resolve(answer);
    };
    const read = (response: IncomingMessage): void => {
      connection.clock.learn(response.headers.date, sentAt);
      response.on('error', fail);
      if (request.streamed && response.statusCode === 200) {
        response.socket.emit('agentRemove');
        succeed({ response });
        return;
      }
      const chunks: Buffer[] = [];
      let bytes = 0;
      response.on('data', (chunk: Buffer) => {
        bytes += chunk.length;
        if (bytes > maxBytes) fail(new OversizedAnswer());
        else chunks.push(chunk);
      });
      response.on('end', () => succeed({ response, content: Buffer.concat(chunks.splice(0)) }));
    };
    const start = (credentials: Credentials): void => {
      if (isOver) return;
      sentAt = Date.now();
      outgoing = begin(connection, credentials, request, scope.headers).on('response', read).on('error', fail);
    };
    // It covers the credentials too, since an exec plugin may hang.
    const timer = setTimeout(() => fail(new Error(`timed out after ${timeoutMs / 1000} s`)), timeoutMs);
    signal?.addEventListener('abort', fail);
    connection.credentials().then(start).catch(fail);
  });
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
