import { type CloudEvent, HTTP } from 'cloudevents';
import { EVENT_TYPE_PREFIX, FUNCTION_EXTENSION } from '../definition/names.ts';
import { MalformedEvent } from '../dispatch/routing/object-change.ts';
import type { Timer } from '../dispatch/timer.ts';
import { messageOf } from '../kube/errors.ts';
import { isDeeperThan, isRecord, type JsonObject, recordsAt, valueAt } from '../kube/json.ts';
import { isNamespaceName, isObjectName, type KubeObject, type OwnerReference } from '../kube/objects.ts';
import type { ParentName } from '../reconcile/parent/identity.ts';
import { asTraceparent } from '../telemetry/trace.ts';
import { type Envelope, HOPS_EXTENSION, type Message, type ObjectMessage } from './messages.ts';

// Above the limit for a parent, so that one which is too deep is told so in its status.
export const MAX_EVENT_DEPTH = 256;

const API_SERVER_TYPE = /^dev\.knative\.apiserver\.(ref|resource)\.(add|update|delete)$/;
const STRUCTURED = 'application/cloudevents+json';

/** Reads a CloudEvent in binary or structured mode. It throws nothing but `MalformedEvent`. */
export function decode(
  functionName: string,
  headers: Record<string, string>,
  body: string,
): Envelope & { message: Message } {
  const event = toEvent(headers, body);
  return {
    message: toMessage(functionName, event),
    // Knative renews the header on each hop, while the extension stays as the first sender set it.
    traceparent: asTraceparent(headers.traceparent) ?? asTraceparent(event.traceparent),
    hops: Number(event[HOPS_EXTENSION]) || 0,
  };
}

function parseJson(text: string): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    // The parser's own message quotes the text, which may be a Secret's.
    throw new MalformedEvent('The body is not JSON.');
  }
  if (isDeeperThan(value, MAX_EVENT_DEPTH))
    throw new MalformedEvent(`The body is nested more than ${MAX_EVENT_DEPTH} levels deep.`);
  return value;
}

/** The SDK makes up an id and a version, and parses JSON under only two spellings of its media type. */
function toEvent(headers: Record<string, string>, body: string): CloudEvent<unknown> {
  const { 'content-type': contentType = '', ...others } = headers;
  const mediaType = contentType.split(';')[0]?.trim().toLowerCase() ?? '';
  const isStructured = mediaType.startsWith('application/cloudevents');
  if (isStructured && mediaType !== STRUCTURED) throw new MalformedEvent('Send one event at a time, as JSON.');
  const envelope = isStructured ? parseJson(body) : undefined;
  for (const name of ['specversion', 'id', 'source', 'type']) {
    const value = isStructured ? valueAt(envelope, [name]) : headers[`ce-${name}`];
    if (typeof value !== 'string' || !value) throw new MalformedEvent(`This is not a CloudEvent: it has no ${name}.`);
    if (name === 'specversion' && value !== '1.0') throw new MalformedEvent('The specversion must be 1.0.');
  }
  try {
    if (!isStructured) return HTTP.toEvent({ headers: others, body: body || undefined }) as CloudEvent<unknown>;
    const { data_base64: encoded, ...rest } = envelope as JsonObject;
    const data = typeof encoded === 'string' ? Buffer.from(encoded, 'base64').toString() : rest.data;
    return HTTP.toEvent({ headers: { 'content-type': STRUCTURED }, body: { ...rest, data } }) as CloudEvent<unknown>;
  } catch (error) {
    throw new MalformedEvent(`This is not a valid CloudEvent: ${messageOf(error)}`);
  }
}

function dataOf({ data }: CloudEvent<unknown>): JsonObject {
  const parsed = typeof data === 'string' ? parseJson(data) : data;
  if (!isRecord(parsed)) throw new MalformedEvent("The event's data must be a JSON object.");
  return parsed;
}

function toMessage(functionName: string, event: CloudEvent<unknown>): Message {
  const [, mode, operation] = API_SERVER_TYPE.exec(event.type) ?? [];
  if (operation) return toObjectMessage(dataOf(event), mode === 'resource', operation as ObjectMessage['operation']);
  if (event.type === 'dev.knative.sources.ping') return toPingMessage(event);
  const isOurs = event.type.startsWith(EVENT_TYPE_PREFIX) && event[FUNCTION_EXTENSION] === functionName;
  const about = isOurs && event.type.slice(EVENT_TYPE_PREFIX.length);
  if (about !== 'reconcile' && about !== 'timer' && about !== 'sweep' && about !== 'rest') return { about: 'nothing' };
  const data = dataOf(event);
  if (about === 'timer') return { about, timers: toTimers(data) };
  const epoch = typeof data.epoch === 'string' ? data.epoch.slice(0, 100) : undefined;
  if (about === 'rest') return { about, epoch: epoch ?? '', until: Number(data.until) || 0 };
  if (about === 'sweep')
    return { about, after: typeof data.after === 'string' ? data.after : '', timers: toTimers(data), epoch };
  const cause = typeof data.cause === 'string' ? data.cause.slice(0, 400) : 'request';
  return { about, ...toName(data), cause, thorough: data.thorough === true };
}

function toPingMessage(event: CloudEvent<unknown>): Message {
  const text = typeof event.data === 'string' ? event.data.replace(/\s/g, '') : JSON.stringify(event.data ?? {});
  if (text === '' || text === '{}') return { about: 'sweep', timers: [] };
  return { about: text === '{"alarm":true}' ? 'alarm' : 'nothing' };
}

function toName(source: unknown): ParentName {
  const [name, namespace] = [valueAt(source, ['name']), valueAt(source, ['namespace'])];
  if (!isObjectName(name)) throw new MalformedEvent('The event does not hold the name of an object.');
  if (namespace === undefined || namespace === null || namespace === '') return { name };
  if (!isNamespaceName(namespace)) throw new MalformedEvent("The event's namespace is not a valid name.");
  return { namespace, name };
}

function toTimers(data: JsonObject): Timer[] {
  return recordsAt(data, ['timers']).map((timer) => {
    const due = typeof timer.due === 'string' ? Date.parse(timer.due) : Number.NaN;
    if (Number.isNaN(due)) throw new MalformedEvent('A timer needs a due time.');
    return { ...toName(timer), due };
  });
}

/** From the body alone: a source's `ceOverrides` can overwrite the extensions, and the subject is not a real path. */
function toObjectMessage(data: JsonObject, isResource: boolean, operation: ObjectMessage['operation']): ObjectMessage {
  const { apiVersion, kind, metadata } = data;
  if (typeof apiVersion !== 'string' || typeof kind !== 'string') {
    throw new MalformedEvent("The event's data needs an apiVersion and a kind.");
  }
  const name = toName(isResource ? metadata : data);
  const ref = { apiVersion, kind, ...name };
  if (!isResource) return { about: 'object', operation, ref };
  const { uid, resourceVersion, deletionTimestamp } = textFields(metadata);
  const given = valueAt(metadata, ['generation']);
  const generation = typeof given === 'number' ? given : undefined;
  const ownerReferences = recordsAt(metadata, ['ownerReferences'])
    .filter((owner) => typeof owner.apiVersion === 'string' && isObjectName(owner.name))
    .map((owner) => ({ ...textFields(owner), controller: owner.controller === true }) as OwnerReference);
  const [labels, annotations] = ['labels', 'annotations'].map((field) => textFields(valueAt(metadata, [field])));
  const finalizers = [valueAt(metadata, ['finalizers'])].flat().filter((one) => typeof one === 'string');
  const object: KubeObject = {
    ...data,
    apiVersion,
    kind,
    metadata: {
      ...name,
      uid,
      resourceVersion,
      generation,
      deletionTimestamp,
      labels,
      annotations,
      ownerReferences,
      finalizers,
    },
  };
  return { about: 'object', operation, ref, object };
}

const textFields = (value: unknown): Record<string, string> =>
  Object.fromEntries(
    Object.entries(isRecord(value) ? value : {}).filter(
      (entry): entry is [string, string] => typeof entry[1] === 'string',
    ),
  );
