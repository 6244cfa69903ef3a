import { CloudEvent, HTTP } from 'cloudevents';
import { FUNCTION_EXTENSION } from '../definition/names.ts';
import { qualifiedName } from '../kube/objects.ts';
import { toStoredTime } from '../reconcile/parent/ledger.ts';
import { type Envelope, HOPS_EXTENSION, type OwnMessage, typeOf } from './messages.ts';

export interface Encoded {
  headers: Record<string, string>;
  body: string;
}

export interface Sender {
  functionName: string;
  /** A SinkBinding's `ceOverrides`, which the application must apply itself. */
  extensions: Record<string, string>;
}

/** One CloudEvent in binary mode. */
export function encode(
  { functionName, extensions }: Sender,
  message: OwnMessage,
  { traceparent, hops }: Envelope,
): Encoded {
  const { about: _about, ...fields } = message;
  const timers = 'timers' in message ? message.timers : undefined;
  const parent = 'name' in message ? message : timers?.length === 1 && timers[0];
  // A header holds only ASCII, and the name of someone else's kind of parent may not.
  const subject = parent ? encodeURI(qualifiedName(parent)) : undefined;
  const attributes = {
    ...extensions,
    type: typeOf(message),
    source: `/stillpoint/${functionName}`,
    datacontenttype: 'application/json',
    data: {
      ...fields,
      timers: timers?.map(({ namespace, name, due }) => ({ namespace, name, due: toStoredTime(due) })),
    },
    [FUNCTION_EXTENSION]: functionName,
    [HOPS_EXTENSION]: String(hops),
    ...(subject && { subject, partitionkey: subject }),
    ...(traceparent && { traceparent }),
  };
  const { headers, body } = HTTP.binary(new CloudEvent(attributes, false));
  return {
    headers: { ...(headers as Record<string, string>), ...(traceparent && { traceparent }) },
    body: String(body),
  };
}
