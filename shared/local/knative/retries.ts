// When Knative tries again. Sources and the broker have different rules.
import { setTimeout as sleep } from 'node:timers/promises';
import type { DeliverySpec } from './specs.ts';
import type { EventAnswer } from './wire.ts';

/** The milliseconds to wait after failure number `failures`, or undefined to give up. */
export type RetryRule = (answer: EventAnswer, failures: number) => number | undefined;

const SOURCE_RETRIES = 5;
const SOURCE_RETRIES_ON = new Set([0, 404, 413, 425, 429, 502, 503, 504]);
const BROKER_RETRIES_ON = new Set([0, 404, 408, 409, 429]);

/** What a cluster gives a Trigger that says nothing. */
export const DEFAULT_DELIVERY: DeliverySpec = { retry: 10, backoffPolicy: 'exponential', backoffDelay: 'PT0.2S' };

export const sourceRule: RetryRule = ({ code }, failures) =>
  SOURCE_RETRIES_ON.has(code) && failures <= SOURCE_RETRIES ? 100 * 2 ** (failures - 1) : undefined;

export function brokerRule({ retry = 0, backoffPolicy, backoffDelay, retryAfterMax }: DeliverySpec): RetryRule {
  return ({ code, headers }, failures) => {
    if (failures > retry || !(code >= 500 || BROKER_RETRIES_ON.has(code))) return undefined;
    const factor = backoffPolicy === 'exponential' ? 2 ** (failures - 1) : backoffPolicy ? failures - 1 : 0;
    const asked = code === 429 || code === 503 ? Number(headers.get('retry-after')) * 1000 || 0 : 0;
    return Math.max(factor * isoMilliseconds(backoffDelay), Math.min(asked, isoMilliseconds(retryAfterMax)));
  };
}

export function isoMilliseconds(duration = 'PT0S'): number {
  const parts = /^PT(?=\d)(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?$/.exec(duration);
  if (!parts) throw new Error(`"${duration}" is not an ISO 8601 duration such as PT0.2S.`);
  const [, hours = 0, minutes = 0, seconds = 0] = parts;
  return ((Number(hours) * 60 + Number(minutes)) * 60 + Number(seconds)) * 1000;
}

/** The first answer that the rule does not retry. */
export async function withRetries(
  rule: RetryRule,
  signal: AbortSignal,
  attempt: (number: number) => Promise<EventAnswer>,
): Promise<EventAnswer> {
  for (let number = 1; ; number++) {
    const answer = await attempt(number);
    const wait = rule(answer, number);
    if (wait === undefined) return answer;
    await sleep(wait, undefined, { signal }).catch(() => {});
    if (signal.aborted) return answer;
  }
}
