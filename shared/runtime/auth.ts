// Admits only callers who hold a token that the cluster issued to one of the function's Triggers.

import type { Context, MiddlewareHandler } from 'hono';
import { createRemoteJWKSet, customFetch, errors, jwtVerify } from 'jose';
import type { KubeClient } from '../kube/client.ts';
import { messageOf, UsageError } from '../kube/errors.ts';
import { valueAt } from '../kube/json.ts';
import type { Environment } from '../kube/proxy.ts';
import type { Log } from '../telemetry/log.ts';

interface CallerPolicy {
  audience: string;
  subjects: readonly string[];
}

const KEYS_PATH = '/openid/v1/jwks';
const CLOCK_TOLERANCE_S = 60;

function callerPolicyOf(env: Environment): CallerPolicy {
  const audience = env.STILLPOINT_AUTH_AUDIENCE?.trim();
  const subjects = env.STILLPOINT_AUTH_SUBJECTS?.split(/[\s,]+/).filter(Boolean) ?? [];
  if (audience && subjects.length > 0) return { audience, subjects };
  throw new UsageError(
    'This function must authenticate its callers. Set both STILLPOINT_AUTH_AUDIENCE and STILLPOINT_AUTH_SUBJECTS, ' +
      'as `stillpoint manifests` prints them with --target deno or --oidc.',
  );
}

/**
 * Checks tokens against the API server's keys, which are cached: with a TokenReview, anyone who can reach the function
 * could make it call the cluster. Every ServiceAccount may read these keys.
 */
export function callerGuard(env: Environment, client: KubeClient, log: Log): MiddlewareHandler {
  const { audience, subjects } = callerPolicyOf(env);
  // The keys are served as application/jwk-set+json, and asking for plain JSON gets 406.
  const read = (path: string): Promise<unknown> => client.request({ method: 'GET', path, headers: { accept: '*/*' } });
  // The address that the cluster publishes for its keys is often unreachable, so the API server is asked.
  const keys = createRemoteJWKSet(new URL(KEYS_PATH, client.connection.server), {
    [customFetch]: async () => Response.json(await read(KEYS_PATH)),
  });
  let issuer: string | undefined;

  async function subjectOf(token: string): Promise<string | undefined> {
    const { payload } = await jwtVerify(token, keys, {
      audience,
      requiredClaims: ['exp', 'iss'],
      clockTolerance: CLOCK_TOLERANCE_S,
    });
    issuer ??= String(valueAt(await read('/.well-known/openid-configuration'), ['issuer']));
    if (payload.iss !== issuer) throw new errors.JWTClaimValidationFailed('unexpected "iss" claim value', payload);
    return payload.sub;
  }

  return async (context, next) => {
    const token = /^Bearer +(\S+)$/i.exec(context.req.header('authorization') ?? '')?.[1];
    if (!token) return unauthorized(context, 'A bearer token is required.');
    try {
      const subject = (await subjectOf(token)) ?? '';
      if (!subjects.includes(subject)) return context.text(`${subject.slice(0, 200)} may not call this function.`, 403);
    } catch (error) {
      if (error instanceof errors.JOSEError) return unauthorized(context, `The token is refused: ${error.message}`);
      // Knative retries a 503, and drops the event on a 401. The cause stays out of an answer that anyone may read.
      log({ level: 'error', message: `The cluster's signing keys cannot be read. ${messageOf(error)}` });
      return context.text('The token cannot be checked now.', 503);
    }
    return next();
  };
}

const unauthorized = (context: Context, message: string): Response =>
  context.text(message.slice(0, 200), 401, { 'www-authenticate': 'Bearer' });
