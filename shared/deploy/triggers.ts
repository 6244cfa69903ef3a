// Which events reach a function, how they are retried, and under whose identity they arrive.

import { createHash } from 'node:crypto';
import type { FunctionDefinition } from '../definition/definition.ts';
import {
  ADAPTER_PREFIX,
  alarmSourceOf,
  EVENT_TYPE_PREFIX,
  FUNCTION_EXTENSION,
  sweepSourceOf,
} from '../definition/names.ts';
import type { OperatorDefinition } from '../definition/operator.ts';
import { typeOf } from '../events/messages.ts';
import type { KubeObject } from '../kube/objects.ts';
import { LONG_WAIT_MS } from '../reconcile/parent/schedule.ts';
import { headOf, type Installation } from './installation.ts';
import { CLUSTER_IP_SERVICE, DEPLOYMENT, SERVICE, TRIGGER } from './installed-kinds.ts';
import { brokerOf, firstSweepSourceOf, INSTALLATION_EXTENSION, watcherOf } from './sources.ts';
import { type Mode, needsWatcher, watchesOf } from './watches.ts';

export interface DeliveryOptions {
  /** Where the function runs, if not on Knative Serving. It implies `oidc`. */
  url?: string;
  /** The URL that takes events whose retries have run out. */
  deadLetterSink?: string;
  /** Needs Knative's `authentication-oidc` feature. */
  oidc?: boolean;
  /** Needs Knative's `delivery-retryafter` feature. */
  retryAfter?: boolean;
}

/** Apart, so that held timers cannot fill the deliveries that a Kafka broker allows one Trigger. */
type Route = 'changes' | 'pings' | 'requeues' | 'sweeps';

/** The built-in source knows when a sweep is needless. An interval that the author has chosen is kept to. */
const hasGatedSweeps = ({ settings }: FunctionDefinition, { source }: Installation): boolean =>
  source === 'builtin' && settings.sweepIntervalMs === undefined;

const routesOf = (fn: FunctionDefinition, installation: Installation): Route[] => [
  'changes',
  'pings',
  'requeues',
  ...(hasGatedSweeps(fn, installation) ? (['sweeps'] as const) : []),
];

const TYPE_PREFIX: Record<Mode, string> = {
  Resource: 'dev.knative.apiserver.resource.',
  Reference: 'dev.knative.apiserver.ref.',
};

const LONGEST_HELD_TIMER_S = LONG_WAIT_MS / 1000;
const COLD_START_S = 30;
const KNATIVE_DEFAULT_TIMEOUT_S = 300;
const KNATIVE_LONGEST_TIMEOUT_S = 600;

/** Room for a cold start, a held timer, a run and a rerun, as far as stock Knative allows. */
export function requestTimeoutSeconds({ settings }: Pick<FunctionDefinition, 'settings'>): number {
  const needed = COLD_START_S + LONGEST_HELD_TIMER_S + 2 * Math.ceil(settings.timeoutMs / 1000);
  return Math.min(Math.max(needed, KNATIVE_DEFAULT_TIMEOUT_S), KNATIVE_LONGEST_TIMEOUT_S);
}

export function triggersOf(
  fn: FunctionDefinition,
  operator: OperatorDefinition,
  installation: Installation,
  options: DeliveryOptions,
): KubeObject[] {
  const filters = filtersOf(fn, installation);
  const toFunction = {
    ...addressOf(fn, operator, options),
    ...((options.oidc || options.url) && { audience: audienceOf(operator.name, installation) }),
  };
  // A Trigger's delivery replaces the Broker's whole, so nothing is left to a default.
  const delivery = {
    retry: 10,
    backoffPolicy: 'exponential',
    backoffDelay: 'PT0.2S',
    timeout: `PT${requestTimeoutSeconds(fn)}S`,
    ...(options.retryAfter && { retryAfterMax: `PT${LONGEST_HELD_TIMER_S}S` }),
    ...(options.deadLetterSink && { deadLetterSink: { uri: options.deadLetterSink } }),
  };
  const throughWatcher = {
    subscriber: { ref: { ...CLUSTER_IP_SERVICE, name: watcherOf(installation) }, uri: `/functions/${fn.name}` },
    // A watcher that does not answer proves nothing, so the function then gets the ping itself, and soon.
    delivery: { ...delivery, retry: 3, deadLetterSink: toFunction },
  };
  return routesOf(fn, installation).map((route) => ({
    ...headOf(TRIGGER, `${fn.name}-${route}`, installation, operator.name),
    spec: {
      broker: brokerOf(installation),
      filters: filters[route],
      ...(route === 'sweeps' ? throughWatcher : { subscriber: toFunction, delivery }),
    },
  }));
}

/** Among several, a function has a path of its own, so that each is retried apart. */
function addressOf(fn: FunctionDefinition, { name, functions }: OperatorDefinition, { url }: DeliveryOptions): object {
  const uri = functions.length > 1 ? `/functions/${fn.name}` : undefined;
  if (!url) return { ref: { ...SERVICE, name }, ...(uri && { uri }) };
  return { uri: uri ? url.replace(/\/?(?=\?|$)/, uri) : url };
}

function filtersOf(fn: FunctionDefinition, installation: Installation): Record<Route, object[]> {
  const kinds = new Map(watchesOf(fn).map((watch) => [`${watch.mode} ${watch.apiVersion} ${watch.kind}`, watch]));
  const changes = [...kinds.values()].map((watch) => {
    const { mode, apiVersion, kind } = watch;
    // Our own watcher knows which function a change concerns.
    const addressee = needsWatcher(watch, installation.source) && { [FUNCTION_EXTENSION]: fn.name };
    return {
      all: [{ prefix: { type: TYPE_PREFIX[mode] } }, { exact: { apiversion: apiVersion, kind, ...addressee } }],
    };
  });
  const restarts = {
    all: [
      { prefix: { name: ADAPTER_PREFIX } },
      { exact: { apiversion: DEPLOYMENT.apiVersion, kind: DEPLOYMENT.kind, namespace: installation.namespace } },
    ],
  };
  const pingFrom = (name: string): object => ({
    exact: { source: `/apis/v1/namespaces/${installation.namespace}/pingsources/${name}` },
  });
  const scheduled = pingFrom(sweepSourceOf(fn.name));
  const pings = [
    ...(hasGatedSweeps(fn, installation) ? [] : [scheduled]),
    ...[alarmSourceOf(fn.name), firstSweepSourceOf(installation)].map(pingFrom),
  ];
  const ours = installation.broker ? [{ exact: { [INSTALLATION_EXTENSION]: installation.name } }] : [];
  return {
    changes: [...ours, { any: installation.source ? changes : [...changes, restarts] }],
    pings: [{ exact: { type: 'dev.knative.sources.ping' } }, { any: pings }],
    requeues: [{ prefix: { type: EVENT_TYPE_PREFIX } }, { exact: { [FUNCTION_EXTENSION]: fn.name } }],
    sweeps: [{ any: [scheduled, { exact: { type: typeOf({ about: 'rest' }), [FUNCTION_EXTENSION]: fn.name } }] }],
  };
}

const audienceOf = (operatorName: string, { namespace }: Installation): string =>
  `stillpoint.dev/function/${namespace}/${operatorName}`;

/** The variables that make an operator admit its own Triggers and nobody else. */
export function callerVariables(
  { name: operatorName, functions }: OperatorDefinition,
  installation: Installation,
): Record<string, string> {
  const accounts = functions.flatMap((fn) =>
    routesOf(fn, installation).map((route) => triggerAccount(`${fn.name}-${route}`)),
  );
  return {
    STILLPOINT_AUTH_AUDIENCE: audienceOf(operatorName, installation),
    STILLPOINT_AUTH_SUBJECTS: accounts
      .map((name) => `system:serviceaccount:${installation.namespace}:${name}`)
      .join(','),
  };
}

/** The account that Knative makes for a Trigger. A name of over 63 characters is cut and hashed, as it does. */
function triggerAccount(trigger: string): string {
  const suffix = '-oidc-eventing.knative.dev-Trigger';
  const whole = trigger + suffix;
  if (whole.length <= 63) return whole.toLowerCase();
  const hashed = trigger.slice(0, 31) + createHash('md5').update(whole).digest('hex') + suffix;
  return hashed.slice(0, 63).replace(/-$/, '');
}
