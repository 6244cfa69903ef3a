import { setTimeout as sleep } from 'node:timers/promises';
import type { FunctionDefinition } from '../definition/definition.ts';
import { operatorOf } from '../definition/operator.ts';
import { KubeClient } from '../kube/client.ts';
import { Connection } from '../kube/connection.ts';
import { messageOf, UsageError } from '../kube/errors.ts';
import type { Environment } from '../kube/proxy.ts';
import { createLog } from '../telemetry/log.ts';
import { createTracer } from '../telemetry/trace.ts';
import { createApp } from './app.ts';
import { readPort } from './config.ts';
import { listen } from './listen.ts';
import { outlivingStrayErrors, seesSecrets } from './stray-errors.ts';

export interface StartOptions {
  /** By default, for the cluster that the environment names. */
  client?: KubeClient;
  /** Anyone can reach the function, so it does not start unless it can authenticate its callers. */
  isPublic?: boolean;
  /** See `HostingOptions.build`. */
  build?: string;
  /** For logs and traces. By default, the first function's. */
  name?: string;
}

// Any of these turns authentication on, so that half a configuration is an error and not an open door.
const GUARD_VARIABLES = ['DENO_DEPLOY', 'STILLPOINT_AUTH_AUDIENCE', 'STILLPOINT_AUTH_SUBJECTS'];

// For the last answers and spans to leave, once the work is done.
const GOODBYE_MS = 3000;

/** Serves functions until the process is told to stop. */
export async function start(
  given: FunctionDefinition | readonly FunctionDefinition[],
  env: Environment = process.env,
  options: StartOptions = {},
): Promise<void> {
  const functions = [given].flat();
  const { name = functions[0]?.name ?? '', build } = options;
  if (functions.length === 0)
    throw new UsageError(
      `${name} has only webhooks. Try them with dev, and install them with deploy, manifests or chart.`,
    );
  const log = createLog(env);
  const port = readPort(env);
  const isGuarded = options.isPublic || GUARD_VARIABLES.some((name) => env[name] !== undefined);
  const client = options.client ?? new KubeClient(await Connection.open({}, env));
  const guard = isGuarded ? (await import('./auth.ts')).callerGuard(env, client, log) : undefined;
  const tracer = await createTracer(name, env);
  const app = createApp(functions, { client, build, isStaged: true, env, log, tracer, guard });
  const listener = await listen(app, port, env.HOST || undefined).catch((error: unknown) => {
    throw new UsageError(`Could not listen on port ${port}: ${messageOf(error)}. Set PORT or HOST.`);
  });
  log({ level: 'info', function: name, message: `Listening on port ${listener.port}.` });

  const stop = async (): Promise<void> => {
    await app.drain();
    await Promise.race([Promise.allSettled([listener.close(), tracer.stop()]), sleep(GOODBYE_MS)]);
    process.exit(0);
  };
  // Knative sends SIGTERM, and Deno Deploy SIGINT.
  for (const signal of ['SIGTERM', 'SIGINT']) process.once(signal, stop);
  await outlivingStrayErrors(
    functions.map(operatorOf).some(seesSecrets),
    (entry) => log({ function: name, ...entry }),
    () => app.start(),
  );
}
