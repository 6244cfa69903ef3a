// Deno Deploy starts each build as a preview, and sends it to production only if it listens there.
import type { Environment } from '../kube/proxy.ts';
import { createLog } from '../telemetry/log.ts';
import { readPort } from './config.ts';
import { listen } from './listen.ts';

const REFUSAL = 'This is not the production timeline, so events are refused and no cluster is touched.';

/** A preview may have been given production's variables, so those decide only where no timeline is named. */
export const isOutsideProduction = (env: Environment): boolean =>
  env.DENO_TIMELINE
    ? env.DENO_TIMELINE !== 'production'
    : !!env.DENO_DEPLOY && !env.STILLPOINT_API_SERVER && !env.KUBECONFIG;

export async function standBy(name: string | undefined, env: Environment): Promise<void> {
  // Knative keeps an event that gets a 503.
  const fetch = ({ method }: Request): Response =>
    new Response(REFUSAL, { status: method === 'GET' || method === 'HEAD' ? 200 : 503 });
  const { port } = await listen({ fetch }, readPort(env), env.HOST || undefined);
  createLog(env)({ level: 'info', function: name, message: `Listening on port ${port}. ${REFUSAL}` });
}
