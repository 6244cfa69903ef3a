import { setImmediate } from 'node:timers/promises';
import { KubeError } from './errors.ts';
import { OversizedAnswer } from './exchange.ts';
import type { LiveObject } from './objects.ts';
import type { Reply } from './transport.ts';

export interface Page {
  items: LiveObject[];
  /** Of the whole list: a watch from here misses nothing. */
  resourceVersion: string;
}

export type FetchPage = (request: { limit: number; token?: string; maxBytes?: number }) => Promise<Reply>;

interface Fetched extends Page {
  token?: string;
  nextLimit: number;
}

// A page is the largest thing that an instance holds, and takes several times its text once parsed.
const PAGE_SIZE = 250;
const PAGE_BYTES = 4_000_000;
const SHRINK_FACTOR = 8;
const GROWTH_FACTOR = 4;

/** Pages of at most `pageSize` objects, and of fewer where they are large. */
export async function* paginate(fetchPage: FetchPage, pageSize = PAGE_SIZE): AsyncGenerator<Page> {
  for (let next: Promise<Fetched> | undefined = fetchBounded(fetchPage, pageSize); next; ) {
    const { items, resourceVersion, token, nextLimit }: Fetched = await next;
    // The server prepares the next page while the caller works on this one. Its failure is thrown when it is awaited.
    next = token ? fetchBounded(fetchPage, Math.min(nextLimit, pageSize), token) : undefined;
    next?.catch(() => {});
    if (next) await setImmediate();
    yield { items, resourceVersion };
  }
}

/** etcd keeps a list's snapshot for about five minutes. Past that, this goes on from the same name in a newer one. */
export const acrossSnapshots =
  (fetchPage: FetchPage): FetchPage =>
  (request) =>
    fetchPage(request).catch((error: unknown) => {
      const token = error instanceof KubeError && error.continueToken;
      if (!token) throw error;
      return fetchPage({ ...request, token });
    });

/** The server limits a page by count alone, so one that turns out too large is dropped and asked for again. */
async function fetchBounded(fetchPage: FetchPage, limit: number, token?: string): Promise<Fetched> {
  try {
    const { body, bytes } = await fetchPage({ limit, token, maxBytes: limit > 1 ? PAGE_BYTES : undefined });
    const { items, metadata } = body as {
      items: LiveObject[] | null;
      metadata: { continue?: string; resourceVersion: string };
    };
    const likelyToFit = Math.floor((0.75 * PAGE_BYTES * limit) / bytes);
    const nextLimit = Math.max(limit, Math.min(likelyToFit, GROWTH_FACTOR * limit));
    return { items: items ?? [], resourceVersion: metadata.resourceVersion, token: metadata.continue, nextLimit };
  } catch (error) {
    if (!(error instanceof OversizedAnswer)) throw error;
    return fetchBounded(fetchPage, Math.ceil(limit / SHRINK_FACTOR), token);
  }
}
