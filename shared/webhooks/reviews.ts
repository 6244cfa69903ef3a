// Answers the API server's AdmissionReviews and ConversionReviews.

import { redact } from '../apply/secrets.ts';
import type { FunctionDefinition } from '../definition/definition.ts';
import type { OperatorDefinition } from '../definition/operator.ts';
import { isPermanent, PermanentError } from '../definition/permanent-error.ts';
import { SYSTEM_NAMESPACE, type WebhookDefinition } from '../definition/webhook.ts';
import type { KubeClient } from '../kube/client.ts';
import { framesOf, messageOf } from '../kube/errors.ts';
import { isRecord, type JsonObject, valueAt } from '../kube/json.ts';
import { describe, type KubeObject, type Metadata, refOf, sameKind } from '../kube/objects.ts';
import { shorten } from '../reconcile/status/conditions.ts';
import { type Log, printable } from '../telemetry/log.ts';
import { type AdmissionRequest, admitChange, isOwn, type OwnFunction } from './admit.ts';
import { type Phase, TEST_CALL_ANSWER, webhookPathOf } from './configuration.ts';
import { convert, versionOf } from './conversion/convert.ts';
import { problemsOfStoring } from './conversion/storing.ts';
import { intercept, patchBetween } from './intercept.ts';

export interface Reviewer {
  functions: readonly FunctionDefinition[];
  /** By `webhookPathOf`. */
  webhooks: ReadonlyMap<string, WebhookDefinition>;
  /** Reads the parent of a Scale. */
  client: KubeClient;
  log: Log;
  /** The namespace of the pod. */
  home?: string;
}

export const hooksOf = (operators: readonly OperatorDefinition[]): Pick<Reviewer, 'functions' | 'webhooks'> => ({
  functions: operators.flatMap(({ functions }) => functions),
  webhooks: new Map(
    operators.flatMap(({ name, webhooks }) => webhooks.map((each) => [webhookPathOf(name, each.name), each] as const)),
  ),
});

export class MalformedReview extends Error {}

type Request = JsonObject & { uid: string };

const ADMISSION = { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview' };
const CONVERSION = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'ConversionReview' };

function requestIn(review: unknown, { apiVersion, kind }: typeof ADMISSION): Request {
  if (!isRecord(review) || review.apiVersion !== apiVersion || review.kind !== kind)
    throw new MalformedReview(`The body must be JSON of the kind ${kind} (${apiVersion}).`);
  if (typeof valueAt(review, ['request', 'uid']) !== 'string') throw new MalformedReview('request.uid is missing.');
  return review.request as Request;
}

function objectAt(value: unknown, field: string): KubeObject {
  if (!isRecord(value) || typeof value.apiVersion !== 'string' || typeof value.kind !== 'string')
    throw new MalformedReview(`request.${field} must be an object with an apiVersion and a kind.`);
  // A fragment from server-side apply may have no metadata.
  return { ...value, apiVersion: value.apiVersion, kind: value.kind, metadata: { ...(value.metadata as Metadata) } };
}

const admissionAnswer = ({ uid }: Request, response: object): object => ({
  ...ADMISSION,
  response: { uid, ...response },
});

const refusal = (message: string): object => ({ allowed: false, status: { code: 400, reason: 'BadRequest', message } });

const fault = (message: string): object => ({
  allowed: false,
  status: { code: 500, reason: 'InternalError', message },
});

const patching = (operations: object[]): object => ({
  patchType: 'JSONPatch',
  patch: Buffer.from(JSON.stringify(operations)).toString('base64'),
});

export const reviewTestCall = async (review: unknown): Promise<object> =>
  admissionAnswer(requestIn(review, ADMISSION), refusal(TEST_CALL_ANSWER));

export async function reviewConversion({ functions, log }: Reviewer, review: unknown): Promise<object> {
  const { uid, objects, desiredAPIVersion: apiVersion } = requestIn(review, CONVERSION);
  if (!Array.isArray(objects) || typeof apiVersion !== 'string')
    throw new MalformedReview('request.objects and request.desiredAPIVersion are needed.');
  const given = objects.map((object, index) => objectAt(object, `objects[${index}]`));
  try {
    const convertedObjects: KubeObject[] = [];
    for (const object of given) {
      const fn = functions.filter(isOwn).find(({ resource }) => sameKind(resource, object));
      if (!fn) throw new Error(`No function here defines ${object.kind} (${object.apiVersion}).`);
      convertedObjects.push(await convert(fn.resource, object, versionOf({ apiVersion })));
    }
    return { ...CONVERSION, response: { uid, convertedObjects, result: { status: 'Success' } } };
  } catch (error) {
    log({ level: 'error', message: messageOf(error) });
    return { ...CONVERSION, response: { uid, result: { status: 'Failure', message: messageOf(error) } } };
  }
}

/** Refuses a write in an old version that the stored one could not hold whole, or would not allow. */
export async function reviewOldVersion({ functions }: Reviewer, review: unknown): Promise<object> {
  const request = requestIn(review, ADMISSION);
  const object = objectAt(request.object, 'object');
  const old = request.operation === 'UPDATE' ? objectAt(request.oldObject, 'oldObject') : undefined;
  const fn = functions.filter(isOwn).find(({ resource }) => sameKind(resource, object));
  const problems = fn ? await problemsOfStoring(fn.resource, object, old).catch((error) => [messageOf(error)]) : [];
  return admissionAnswer(request, problems.length > 0 ? refusal(problems.join('; ')) : { allowed: true });
}

/** Both phases run `admit`: the first for its defaults, the second because other webhooks may change the object. */
export async function reviewAdmission(reviewer: Reviewer, review: unknown, phase: Phase): Promise<object> {
  const request = requestIn(review, ADMISSION);
  const answer = (response: object): object => admissionAnswer(request, response);
  if (request.operation === 'DELETE') return answer({ allowed: true });
  const object = objectAt(request.object, 'object');
  const old = request.operation === 'UPDATE' ? objectAt(request.oldObject, 'oldObject') : undefined;
  const isScale = request.subResource === 'scale';
  const isNamed = ({ resource: { group, plural } }: OwnFunction): boolean =>
    valueAt(request, ['resource', 'group']) === group && valueAt(request, ['resource', 'resource']) === plural;
  const fn = reviewer.functions
    .filter(isOwn)
    .find((each) => (isScale ? isNamed(each) : sameKind(each.resource, object)));
  // During an upgrade, the configuration may be of another release than this pod.
  if (!fn?.admit) return answer({ allowed: true });
  try {
    const sentAs = String(valueAt(request, ['requestKind', 'version']));
    const change = isScale ? await scaled(reviewer.client, fn, object) : { object, old, sentAs };
    const { spec, warnings } = await admitStored(fn, change);
    const isPatched = phase === 'mutate' && spec !== undefined;
    return answer({ allowed: true, warnings, ...(isPatched && patching([{ op: 'add', path: '/spec', value: spec }])) });
  } catch (error) {
    if (isPermanent(error)) return answer(refusal(redact(error.message, [])));
    const message = `\`admit\` failed: ${redact(messageOf(error), [])}`;
    reviewer.log({
      level: 'error',
      function: fn.name,
      parent: describe(refOf(object)),
      message,
      stack: framesOf(error),
    });
    return answer(fault(message));
  }
}

/** For a result of `defineWebhook`. Like a function's `admit`, it runs in both phases. */
export async function reviewInterception(
  { log, home = SYSTEM_NAMESPACE }: Reviewer,
  webhook: WebhookDefinition,
  review: unknown,
  phase: Phase,
): Promise<object> {
  const request = requestIn(review, ADMISSION);
  const answer = (response: object): object => admissionAnswer(request, response);
  // Under OLM, no namespace selector keeps these away.
  if (request.namespace === SYSTEM_NAMESPACE || request.namespace === home) return answer({ allowed: true });
  const object = objectAt(request.object, 'object');
  const old = request.operation === 'UPDATE' ? objectAt(request.oldObject, 'oldObject') : undefined;
  // An older API server fills it in only after admission.
  if (webhook.resource.namespaced) object.metadata.namespace ||= String(request.namespace);
  const hidden = (text: string): string => redact(text, old ? [object, old] : [object]);
  const name = object.metadata.name ?? String(valueAt(object, ['metadata', 'generateName']) ?? '');
  const about = { function: webhook.name, parent: describe({ ...refOf(object), name }) };
  try {
    const { before, after, warnings } = await intercept(webhook, object, old);
    const operations = phase === 'mutate' ? patchBetween(before, after) : [];
    if (operations.length === 0) return answer({ allowed: true, warnings: warnings.map(hidden) });
    const message = shorten(`the webhook ${webhook.name} changed ${operations.map(({ path }) => path).join(', ')}`);
    log({ level: 'debug', ...about, message, changes: [message] });
    return answer({ allowed: true, warnings: warnings.map(hidden), ...patching(operations) });
  } catch (error) {
    if (isPermanent(error)) return answer(refusal(hidden(error.message)));
    const message = `\`admit\` failed: ${hidden(messageOf(error))}`;
    log({ level: 'error', ...about, message, stack: framesOf(error) });
    // The API server applies the policy only to a call that fails, and would then not show the cause.
    const warning = printable(`The webhook ${webhook.name} was passed over. ${message}`);
    return answer(webhook.failurePolicy === 'Fail' ? fault(message) : { allowed: true, warnings: [warning] });
  }
}

/** While an upgrade changes the stored version, objects may come in another. Its patch would not fit them. */
async function admitStored(fn: OwnFunction, change: AdmissionRequest): ReturnType<typeof admitChange> {
  const { resource } = fn;
  if (change.object.apiVersion === resource.apiVersion) return admitChange(fn, change);
  const object = await convert(resource, change.object, resource.version);
  const old = change.old && (await convert(resource, change.old, resource.version));
  const admitted = await admitChange(fn, { ...change, object, old });
  if (admitted.spec !== undefined) throw new Error('the operator is being upgraded. Try again.');
  return admitted;
}

/** The change that a Scale stands for. */
async function scaled(client: KubeClient, { resource }: OwnFunction, scale: KubeObject): Promise<AdmissionRequest> {
  const old = await client.get({ ...refOf(scale), apiVersion: resource.apiVersion, kind: resource.kind });
  if (!old || !resource.scale) throw new PermanentError(`${resource.kind} ${scale.metadata.name} cannot be scaled.`);
  const withValue = (at: unknown, [key, ...rest]: string[]): unknown =>
    key === undefined
      ? (valueAt(scale, ['spec', 'replicas']) ?? 0)
      : { ...(at as object), [key]: withValue(valueAt(at, [key]), rest) };
  return { old, object: withValue(old, resource.scale.specReplicasPath.split('.').slice(1)) as KubeObject };
}
