import { expect } from 'vitest';
import { sweepEvent, thingFunction } from '../support/operator.ts';

const { apiVersion } = thingFunction().resource;
export const thing = (name, spec = {}) => ({ apiVersion, kind: 'Thing', metadata: { name }, spec });
export const watching = (it, env) => ({ env: { STILLPOINT_WATCH_NAMESPACES: it.namespace, ...env } });

export async function sweepToTheEnd(instance) {
  let turns = 0;
  for (let event = sweepEvent(); event; turns++) {
    const { status, reply } = await instance.send(event);
    expect(status).toBeLessThan(300);
    event = reply;
  }
  return turns;
}
