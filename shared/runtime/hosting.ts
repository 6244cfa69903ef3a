import { randomUUID } from 'node:crypto';
import { digest } from '../apply/digest.ts';
import { conceal } from '../apply/secrets.ts';
import { sweepIntervalOf } from '../definition/check-settings.ts';
import type { FunctionDefinition } from '../definition/definition.ts';
import { type Clock, type Instance, serverClockOf } from '../dispatch/instance.ts';
import type { Host } from '../hosts/host.ts';
import { KnativeHost } from '../hosts/knative/knative-host.ts';
import { DeploymentHost, type WatchTap } from '../hosts/kubernetes/deployment-host.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Environment } from '../kube/proxy.ts';
import { onceEach } from '../kube/warnings.ts';
import { BrakeMemory } from '../reconcile/brake/brake-memory.ts';
import type { Controller } from '../reconcile/context/controller.ts';
import { createLog, type Log } from '../telemetry/log.ts';
import { Metrics } from '../telemetry/metrics.ts';
import { PASS_THROUGH, type Tracer } from '../telemetry/trace.ts';
import { type RuntimeConfig, readConfig } from './config.ts';
import { ownSecretValues } from './own-secrets.ts';

export interface HostingOptions {
  client: KubeClient;
  env: Environment;
  /** A digest of the functions' code. Without it, each definition in this process counts as other code. */
  build?: string;
  /** Whether a new release restarts its parents' pods in waves. */
  isStaged?: boolean;
  log?: Log;
  /** By default, the API server's. */
  clock?: Clock;
  tracer?: Tracer;
  tap?: WatchTap;
}

export interface Hosted {
  instance: Instance;
  host: Host;
}

const builds = new WeakMap<FunctionDefinition, string>();

// For the bodies in all of a process's stores. It holds some 4,500 parents with three small children each.
const STORE_BYTES = 32 * 1024 * 1024;

/** Puts functions on the host that the environment names. */
export const hostFunctions = (
  functions: readonly FunctionDefinition[],
  options: HostingOptions,
  draining: AbortSignal,
): Hosted[] => functions.map((fn) => hostFunction(fn, options, draining, STORE_BYTES / functions.length));

function hostFunction(
  fn: FunctionDefinition,
  options: HostingOptions,
  draining: AbortSignal,
  storeBytes: number,
): Hosted {
  const { env, clock = serverClockOf(options.client), tracer = PASS_THROUGH, log = createLog(env) } = options;
  const config = readConfig(env);
  conceal(ownSecretValues(fn.settings, env));
  const { target, watched, release } = config;
  const metrics = new Metrics({ function: fn.name });
  metrics.setGauge('stillpoint_sweep_interval_seconds', [[{}, sweepIntervalOf(fn.settings) / 1000]]);
  metrics.setGauge('stillpoint_last_successful_sweep_timestamp_seconds', [[{}, 0]]);
  const client = options.client.within({
    observe: (method, code) => metrics.add('stillpoint_api_requests_total', { method, code }),
    warn: onceEach((message) => log({ level: 'warn', function: fn.name, message })),
  });
  const code = options.build ?? builds.get(fn) ?? randomUUID();
  builds.set(fn, code);
  const named: Log = (entry) => log({ function: fn.name, ...entry });
  const controller: Controller = {
    fn,
    client,
    namespace: config.namespace ?? client.connection.namespace,
    watched,
    release,
    // A release also stands for the variables that the code runs with.
    build: `${code} ${release?.id}`,
    hasExactTimers: target === 'kubernetes',
    staging: options.isStaged
      ? { release: stagedRelease(fn, code, config, env), onProgress: rolloutGauges(metrics) }
      : undefined,
    brakes: new BrakeMemory(),
    admit:
      fn.admit && !config.hasWebhooks
        ? async (change) => (await import('../webhooks/admit.ts')).admitUnseen(fn, change)
        : undefined,
    now: () => clock.now(),
    log: named,
  };
  const instance: Instance = {
    controller,
    clock,
    tracer,
    metrics,
    draining,
    log: named,
  };
  return {
    instance,
    host:
      target === 'kubernetes'
        ? new DeploymentHost(instance, { storeBytes, replica: config.replica, tap: options.tap })
        : new KnativeHost(instance, config),
  };
}

const rolloutGauges =
  (metrics: Metrics): NonNullable<Controller['staging']>['onProgress'] =>
  ({ isHalted, standings }) => {
    const series = Object.entries(standings).map(([standing, count]) => [{ standing }, count] as const);
    metrics.setGauge('stillpoint_rollout_parents', series);
    metrics.setGauge('stillpoint_rollout_halted', [[{}, Number(isHalted)]]);
  };

/** A swapped image shows in the code, and `kubectl set env` in the variables. A restart of the function shows in neither. */
function stagedRelease(
  { settings }: FunctionDefinition,
  code: string,
  { release }: RuntimeConfig,
  env: Environment,
): string {
  const variables = Object.entries(settings.env).flatMap(([name, value]) =>
    typeof value === 'string' ? [env[name]] : [],
  );
  return digest([code, release?.digest, variables]).replace(/[-_]/g, '0');
}
