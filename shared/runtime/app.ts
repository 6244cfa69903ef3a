import { setMaxListeners } from 'node:events';
import type { MiddlewareHandler } from 'hono';
// For a few fixed routes, the default router only adds to the cold start.
import { Hono } from 'hono/tiny';
import { redact } from '../apply/secrets.ts';
import type { FunctionDefinition } from '../definition/definition.ts';
import { explainError } from '../dispatch/instance.ts';
import { MalformedEvent } from '../dispatch/routing/object-change.ts';
import { decode } from '../events/decode.ts';
import { ComeBackLater, type EventAnswer } from '../hosts/host.ts';
import { messageOf } from '../kube/errors.ts';
import { authorsMetrics } from '../telemetry/authors-metrics.ts';
import { Metrics } from '../telemetry/metrics.ts';
import { type Hosted, type HostingOptions, hostFunctions } from './hosting.ts';
import { InFlightLimit, type Ticket, TooLarge } from './in-flight.ts';

export interface AppOptions extends HostingOptions {
  /** Runs before every route but those for health. */
  guard?: MiddlewareHandler;
}

export interface App {
  fetch(request: Request): Response | Promise<Response>;
  /** Starts any watches, and logs what keeps a function from working, such as a missing CRD. It never throws. */
  start(): Promise<void>;
  /** Refuses new events, sends held timers back to the broker, and resolves once the rest are answered. */
  drain(): Promise<void>;
}

// With a dead-letter sink, a longer error body crashes Knative's in-memory dispatcher.
const MAX_ERROR_BYTES = 500;
const STOPPING = 'The function is stopping.';

function refuse(status: number, message: string, headers?: Record<string, string>): Response {
  const bytes = new Uint8Array(MAX_ERROR_BYTES);
  const body = message.slice(0, new TextEncoder().encodeInto(message, bytes).read);
  return new Response(body, { status, headers: { 'content-type': 'text/plain; charset=utf-8', ...headers } });
}

function refusalOf(error: unknown): Response | undefined {
  if (error instanceof MalformedEvent) return refuse(400, error.message);
  if (error instanceof TooLarge) return refuse(413, error.message);
  if (error instanceof ComeBackLater) return refuse(429, error.message, { 'retry-after': String(error.seconds) });
  return undefined;
}

/** One answer for all the functions that an event was offered to. It has room for one reply. */
async function toResponse(answers: EventAnswer[]): Promise<Response> {
  const error = answers.find((answer) => answer.error !== undefined)?.error;
  const reply = error === undefined ? answers.find((answer) => answer.reply)?.reply : undefined;
  await Promise.all(answers.map((answer) => answer.reply !== reply && answer.withoutReply?.()));
  // An ApiServerSource does not retry a 500.
  if (error !== undefined) return refuse(503, error);
  return reply ? new Response(reply.body, { headers: reply.headers }) : new Response(null, { status: 204 });
}

/** Functions as an HTTP handler, for any runtime that has `fetch` types. */
export function createApp(functions: FunctionDefinition | readonly FunctionDefinition[], options: AppOptions): App {
  const draining = new AbortController();
  setMaxListeners(0, draining.signal);
  const all = hostFunctions([functions].flat(), options, draining.signal);
  const limit = new InFlightLimit();
  const inFlight = new Set<Promise<Response>>();

  /** Not async, so that the body is let go once it is decoded. */
  function offer(
    { instance, host }: Hosted,
    headers: Record<string, string>,
    body: string,
    { standBy }: Ticket,
  ): Promise<EventAnswer> {
    const { message, ...envelope } = decode(instance.controller.fn.name, headers, body);
    return host.handle(message, { ...envelope, standBy }).catch((error: unknown) => {
      if (refusalOf(error)) throw error;
      if (draining.signal.aborted) return { error: STOPPING };
      const explanation = explainError(instance.controller, error);
      instance.log({ level: 'error', message: explanation });
      return { error: explanation };
    });
  }

  async function receive(targets: Hosted[], request: Request, headers: Record<string, string>): Promise<Response> {
    if (draining.signal.aborted) return refuse(503, STOPPING);
    let ticket: Ticket | undefined;
    try {
      const entered = limit.enter();
      ticket = entered;
      const answers = await entered
        .read(request)
        .then((body) => targets.map((one) => offer(one, headers, body, entered)));
      await Promise.allSettled(answers);
      return await toResponse(await Promise.all(answers));
    } catch (error) {
      return refusalOf(error) ?? refuse(503, messageOf(error));
    } finally {
      ticket?.release();
    }
  }

  async function answer(targets: Hosted[], request: Request, headers: Record<string, string>): Promise<Response> {
    const answering = receive(targets, request, headers);
    inFlight.add(answering);
    for (const { instance } of targets) instance.metrics.add('stillpoint_events_in_flight');
    const response = await answering;
    inFlight.delete(answering);
    for (const { instance } of targets) {
      instance.metrics.add('stillpoint_events_in_flight', {}, -1);
      instance.metrics.add('stillpoint_events_total', { code: response.status });
    }
    return response;
  }

  const app = new Hono();
  app.get('/health/liveness', (c) => c.text('ok'));
  app.get('/health/readiness', (c) => {
    const problem = draining.signal.aborted ? STOPPING : all.map(({ host }) => host.whyUnready()).find(Boolean);
    return problem ? refuse(503, problem) : c.text('ok');
  });
  if (options.guard) app.use(options.guard);
  app.get('/metrics', async (c) => {
    const authors = await authorsMetrics((error) => {
      const message = `The function's own metrics are left out: ${redact(messageOf(error), [])}`;
      all[0]?.instance.log({ level: 'error', message });
    });
    const ours = Metrics.toText(all.map(({ instance }) => instance.metrics));
    return c.text(ours + authors, 200, { 'content-type': 'text/plain; version=0.0.4' });
  });
  app.post('/', (c) => answer(all, c.req.raw, c.req.header()));
  for (const one of all)
    app.post(`/functions/${one.instance.controller.fn.name}`, (c) => answer([one], c.req.raw, c.req.header()));
  app.onError((error) => refuse(503, messageOf(error)));

  return {
    fetch: (request) => app.fetch(request),
    start: async () => void (await Promise.all(all.map(({ host }) => host.start()))),
    async drain() {
      draining.abort();
      await Promise.all(inFlight);
      await Promise.all(all.map(({ host }) => host.stop()));
    },
  };
}
