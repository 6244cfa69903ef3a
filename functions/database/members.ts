// The protocol. Each call is `POST /MEMBER/VERB` with JSON and the password as a bearer token, and is answered with the state.
//
//   state                      Changes nothing.
//   fence  { term }            Only for a later term. The member stores it, and takes no more from an earlier primary.
//                              A primary first stops taking writes, and sends its replicas the rest of its log.
//   lead   { term }            Only for the member's own term. It becomes the primary.
//   follow { term, primary }   Not for an earlier term. The member makes its log that of the primary.
//
// A member starts as a replica of nobody. A primary confirms a write only once a majority of the members, in its term, has
// stored it. So fencing a majority deposes a primary that cannot be reached, and one of that majority has every confirmed write.

import { isIPv6 } from 'node:net';
import * as z from 'zod';

const state = z.object({
  term: z.int(),
  /** Its own name, if it leads. */
  primary: z.string().optional(),
  /** The last entry of its log. */
  last: z.object({ term: z.int(), index: z.int() }),
  /** Whether it leads, or has caught up with the primary since it began to follow. */
  isInStep: z.boolean(),
});

export type State = z.output<typeof state>;

/** Gives undefined if the member is silent or refuses. */
type Ask = (verb: 'state' | 'fence' | 'lead' | 'follow', body?: object) => Promise<State | undefined>;

export interface Member {
  name: string;
  /** Of its Pod. */
  uid: string | undefined;
  isReady: boolean;
  isOutdated: boolean;
  state: State | undefined;
  ask: Ask;
}

interface Address {
  name: string;
  ip: string | undefined;
  port: number;
  password: string;
  signal: AbortSignal;
}

export const connect =
  ({ name, ip, port, password, signal }: Address): Ask =>
  async (verb, body = {}) => {
    if (!ip) return undefined;
    try {
      // The name is in the path because an IP passes from Pod to Pod, and one member must not answer for two.
      const response = await fetch(`http://${isIPv6(ip) ? `[${ip}]` : ip}:${port}/${name}/${verb}`, {
        method: 'POST',
        headers: { authorization: `Bearer ${password}` },
        body: JSON.stringify(body),
        signal: AbortSignal.any([signal, AbortSignal.timeout(5000)]),
      });
      return state.parse(await response.json());
    } catch {
      return undefined;
    }
  };
