// CloudEvents on HTTP, as Knative passes them on. The SDK is not used here: it drops an empty extension, such as the
// namespace of a cluster-scoped object, and a stand-in that shared the function's parser would hide that parser's faults.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { getRequestListener } from '@hono/node-server';
import { messageOf } from '../../kube/errors.ts';

export interface WireEvent {
  /** Extensions included, and `datacontenttype`. */
  attributes: Record<string, string>;
  body: string;
}

/** With code 0, there was no answer and `body` says why. */
export interface EventAnswer {
  code: number;
  headers: Headers;
  body: string;
}

export interface Endpoint {
  url: string;
  close(): void;
}

const REQUIRED = ['specversion', 'id', 'source', 'type'];

export const isSuccess = (code: number): boolean => code >= 200 && code < 300;

/** The one event in a message, in binary or structured mode. */
export function eventIn({ headers, body }: Pick<EventAnswer, 'headers' | 'body'>): WireEvent | undefined {
  const contentType = headers.get('content-type');
  const event = contentType?.startsWith('application/cloudevents+json') ? structured(body) : binary(headers, body);
  return REQUIRED.every((name) => event?.attributes[name]) ? event : undefined;
}

function binary(headers: Headers, body: string): WireEvent {
  const attributes: Record<string, string> = {};
  for (const [name, value] of headers) {
    if (name.startsWith('ce-')) attributes[name.slice('ce-'.length)] = value;
    if (name === 'content-type') attributes.datacontenttype = value;
  }
  return { attributes, body };
}

function structured(text: string): WireEvent | undefined {
  try {
    const { data, ...rest } = JSON.parse(text);
    const attributes = Object.fromEntries(Object.entries(rest).map(([name, value]) => [name, String(value)]));
    if (data === undefined) return { attributes, body: '' };
    return { attributes: { datacontenttype: 'application/json', ...attributes }, body: JSON.stringify(data) };
  } catch {
    return undefined;
  }
}

/** Sends in binary mode. It never throws. */
export async function post(
  url: string,
  { attributes, body }: WireEvent,
  options: { headers?: Record<string, string>; signal: AbortSignal; timeoutMs?: number },
): Promise<EventAnswer> {
  const headers = { ...options.headers };
  for (const [name, value] of Object.entries(attributes)) {
    headers[name === 'datacontenttype' ? 'content-type' : `ce-${name}`] = value;
  }
  const attempt = new AbortController();
  const abort = (): void => attempt.abort();
  const timer = options.timeoutMs ? setTimeout(abort, options.timeoutMs) : undefined;
  options.signal.addEventListener('abort', abort);
  try {
    options.signal.throwIfAborted();
    // As bytes, because fetch would give a string a content type.
    const request = { method: 'POST', headers, body: Buffer.from(body), redirect: 'manual' } as const;
    const response = await fetch(url, { ...request, signal: attempt.signal });
    return { code: response.status, headers: response.headers, body: await response.text() };
  } catch (error) {
    return { code: 0, headers: new Headers(), body: messageOf((error as Error).cause ?? error) };
  } finally {
    clearTimeout(timer);
    options.signal.removeEventListener('abort', abort);
  }
}

/** Serves on a free port of the loopback interface. */
export async function listen(handle: (request: Request) => Response | Promise<Response>): Promise<Endpoint> {
  // The host may be someone's test runner, whose Request and Response are not ours to replace.
  const server = createServer(getRequestListener(handle, { overrideGlobalObjects: false }));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: () => server.close().closeAllConnections(),
  };
}
