// One request and its answer, on the wire.
import http, { type ClientRequest, type IncomingMessage } from 'node:http';
import https from 'node:https';
import type { Connection, Session } from './connection.ts';
import { denoClientOf, dropsDeleteBody } from './deno-delete.ts';

export interface ApiRequest {
  method: string;
  /** With its query, and already escaped. */
  path: string;
  body?: unknown;
  headers?: Record<string, string>;
  /** Names the request in an error, such as `read Deployment shop/web`. */
  purpose?: string;
  isList?: boolean;
  /** A longer answer is dropped unread, with an `OversizedAnswer`. */
  maxBytes?: number;
  /** A successful answer is handed over as it arrives, on a socket that leaves the pool. */
  streamed?: boolean;
}

export interface ExchangeScope {
  signal?: AbortSignal;
  headers?: Record<string, string>;
  /** The deadline of each request. It starts once there are credentials, since a person may have to log in. */
  timeoutMs?: number;
}

export interface Answer {
  response: Pick<IncomingMessage, 'statusCode' | 'headers'>;
  /** Missing from a stream. */
  content?: Buffer;
  session: Session;
}

export class OversizedAnswer extends Error {}

/** A socket from the pool broke before any answer. Most likely its peer had closed it while it was idle. */
export class StaleSocket extends Error {}

// The server gives a list 60 s, and a write 34 s. To hang up sooner would cancel one that it would have answered.
const LIST_TIMEOUT_MS = 65_000;
const DEFAULT_TIMEOUT_MS = 40_000;

const timeoutOf = ({ isList }: ApiRequest, { timeoutMs }: ExchangeScope): number =>
  timeoutMs ?? (isList ? LIST_TIMEOUT_MS : DEFAULT_TIMEOUT_MS);

/** With plain listeners: a signal and an async iterator for each request cost more than the request itself. */
export function exchange(connection: Connection, request: ApiRequest, scope: ExchangeScope): Promise<Answer> {
  const { signal } = scope;
  const timeoutMs = timeoutOf(request, scope);
  if (dropsDeleteBody && request.method === 'DELETE') return exchangeByFetch(connection, request, scope);
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    let outgoing: ClientRequest | undefined;
    let timer: NodeJS.Timeout | undefined;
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
    const start = (session: Session): void => {
      if (isOver) return;
      const sentAt = performance.now();
      let isAnswered = false;
      timer = setTimeout(() => fail(new Error(`timed out after ${timeoutMs / 1000} s`)), timeoutMs);
      outgoing = begin(connection, session, request, scope.headers);
      outgoing.on('error', (error: NodeJS.ErrnoException) => {
        const isStale = !isAnswered && outgoing?.reusedSocket && ['ECONNRESET', 'EPIPE'].includes(error.code ?? '');
        fail(isStale ? new StaleSocket(error.message) : error);
      });
      outgoing.on('response', (response) => {
        isAnswered = true;
        connection.clock.learn(response.headers.date, sentAt);
        read(response, request, fail, (content) => {
          finish();
          resolve({ response, content, session });
        });
      });
    };
    signal?.addEventListener('abort', fail);
    connection.session().then(start).catch(fail);
  });
}

async function exchangeByFetch(connection: Connection, request: ApiRequest, scope: ExchangeScope): Promise<Answer> {
  const session = await connection.session();
  const headers = Object.entries(headersOf(session, request, scope.headers));
  const timeout = AbortSignal.timeout(timeoutOf(request, scope));
  const options = {
    client: denoClientOf(connection, session),
    method: request.method,
    headers: headers.flatMap(([name, values]) => [values].flat().map((value) => [name, value])),
    body: toBody(request.body),
    redirect: 'manual' as const,
    signal: scope.signal ? AbortSignal.any([scope.signal, timeout]) : timeout,
  };
  const answer = await fetch(connection.server.origin + pathOf(connection, request), options);
  const response = { statusCode: answer.status, headers: Object.fromEntries(answer.headers) };
  return { response, content: Buffer.from(await answer.arrayBuffer()), session };
}

const pathOf = ({ server }: Connection, { path }: ApiRequest): string => server.pathname.replace(/\/$/, '') + path;

const headersOf = (session: Session, request: ApiRequest, extra: ExchangeScope['headers']): Session['headers'] => ({
  accept: 'application/json',
  'content-type': 'application/json',
  'user-agent': 'stillpoint',
  ...(request.streamed && { connection: 'close' }),
  ...session.headers,
  ...extra,
  ...request.headers,
});

function begin(
  connection: Connection,
  session: Session,
  request: ApiRequest,
  extraHeaders: ExchangeScope['headers'],
): ClientRequest {
  const { server, endpoint } = connection;
  const options = {
    hostname: endpoint.hostname,
    port: endpoint.port,
    agent: session.agent,
    method: request.method,
    path: pathOf(connection, request),
    headers: headersOf(session, request, extraHeaders),
  };
  // Beside a string, Node would encode the headers as UTF-8 a second time.
  const body = request.body === undefined ? undefined : Buffer.from(toBody(request.body));
  return (server.protocol === 'http:' ? http : https).request(options).end(body);
}

/** An apply is parsed as YAML, which refuses these characters or folds them as line breaks, unless they are escaped. */
const toBody = (value: unknown): string =>
  JSON.stringify(value).replace(
    /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );

function read(
  response: IncomingMessage,
  { streamed, maxBytes = Number.POSITIVE_INFINITY }: ApiRequest,
  fail: (error: unknown) => void,
  succeed: (content?: Buffer) => void,
): void {
  response.on('error', fail);
  if (streamed && response.statusCode === 200) {
    response.socket.emit('agentRemove');
    succeed();
    return;
  }
  const chunks: Buffer[] = [];
  let bytes = 0;
  response.on('data', (chunk: Buffer) => {
    bytes += chunk.length;
    if (bytes > maxBytes) fail(new OversizedAnswer());
    else chunks.push(chunk);
  });
  response.on('end', () => succeed(Buffer.concat(chunks.splice(0))));
}
