import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeClient } from '../kube/client.ts';
import { MissingKindError, messageOf } from '../kube/errors.ts';
import { groupOf, sameKind } from '../kube/objects.ts';
import type { Controller } from '../reconcile/context/controller.ts';
import type { Log } from '../telemetry/log.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import type { Tracer } from '../telemetry/trace.ts';

export interface Clock {
  now(): number;
  sleep(ms: number, signal: AbortSignal): Promise<void>;
  /** For a clock that can be put forward. Returns a function that removes the listener. */
  onJump?(listener: () => void): () => void;
}

/** The API server's time, on which replicas agree though their nodes' clocks may not. */
export const serverClockOf = (client: KubeClient): Clock => ({
  now: () => client.serverTime(),
  sleep: (ms, signal) => sleep(ms, undefined, { signal }),
});

/** What the parts of one running function share. */
export interface Instance {
  controller: Controller;
  clock: Clock;
  log: Log;
  metrics: Metrics;
  tracer: Tracer;
  /** Aborted when the process is asked to stop. */
  draining: AbortSignal;
}

export const traced = (controller: Controller, traceparent: string | undefined): Controller =>
  traceparent ? { ...controller, client: controller.client.within({ headers: { traceparent } }) } : controller;

export function explainError({ fn: { resource } }: Controller, error: unknown): string {
  if (!(error instanceof MissingKindError && sameKind(error.type, resource) && resource.own)) return messageOf(error);
  return (
    `The CRD ${resource.plural}.${groupOf(resource)} (${resource.kind}, ${resource.version}) is not installed. ` +
    'Run `stillpoint crd FILE | kubectl apply --server-side -f -`, or serve with --install-crd. No restart is needed.'
  );
}
