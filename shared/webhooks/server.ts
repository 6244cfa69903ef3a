// The HTTPS server that the API server calls.
import { once } from 'node:events';
import { createServer, type Server } from 'node:https';
import { createAdaptorServer } from '@hono/node-server';
import { bodyLimit } from 'hono/body-limit';
import { Hono } from 'hono/tiny';
import { messageOf } from '../kube/errors.ts';
import { tryParseJson } from '../kube/json.ts';
import type { KeyPair } from './certificates/issue.ts';
import { PATHS, webhookPathOf } from './configuration.ts';
import {
  MalformedReview,
  type Reviewer,
  reviewAdmission,
  reviewConversion,
  reviewInterception,
  reviewOldVersion,
  reviewTestCall,
} from './reviews.ts';

/** An object and its old self, at the 3 MiB that the API server takes of each, and room to spare. */
const MOST_MEBIBYTES = 8;
/** Longer than the API server's 90 s, or it could send a review down a connection that we are closing. */
const KEEP_ALIVE_MS = 120_000;

export async function listenForReviews(
  reviewer: Reviewer,
  { cert, key }: KeyPair,
  { draining, ...address }: { port: number; host?: string; draining?: AbortSignal },
): Promise<Server> {
  const app = new Hono();
  app.use(async (c, next) => {
    await next();
    // Else the API server keeps its connection to a pod that is about to exit, and a review on it is reset.
    if (draining?.aborted) c.header('connection', 'close');
  });
  app.get('/health/:probe{liveness|readiness}', (c) => c.text('ok'));
  app.use(
    bodyLimit({
      maxSize: MOST_MEBIBYTES * 2 ** 20,
      onError: (c) => c.text(`A review may have at most ${MOST_MEBIBYTES} MiB.`, 413),
    }),
  );
  const route = (path: string, answer: (review: unknown) => Promise<object>): unknown =>
    app.post(path, async (c) => c.json(await answer(tryParseJson(await c.req.text()))));
  route(PATHS.mutate, (review) => reviewAdmission(reviewer, review, 'mutate'));
  route(PATHS.validate, (review) => reviewAdmission(reviewer, review, 'validate'));
  route(PATHS.oldVersion, (review) => reviewOldVersion(reviewer, review));
  route(PATHS.testCall, reviewTestCall);
  route(PATHS.convert, (review) => reviewConversion(reviewer, review));
  for (const phase of ['mutate', 'validate'] as const) {
    app.post(`${PATHS[phase]}/:operator/:name`, async (c) => {
      const webhook = reviewer.webhooks.get(webhookPathOf(c.req.param('operator'), c.req.param('name')));
      // During an upgrade, the configuration may be of another release than this pod. Its failurePolicy decides.
      if (!webhook) return c.text('This release has no such webhook.', 404);
      return c.json(await reviewInterception(reviewer, webhook, tryParseJson(await c.req.text()), phase));
    });
  }
  app.onError((error, c) => c.text(messageOf(error), error instanceof MalformedReview ? 400 : 500));

  const server = createAdaptorServer({ fetch: app.fetch, createServer, serverOptions: { cert, key } }) as Server;
  server.keepAliveTimeout = KEEP_ALIVE_MS;
  await once(server.listen(address), 'listening');
  return server;
}
