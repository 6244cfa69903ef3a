// Turns the API server's complaints into messages that name the object, the cause and what to do.
import { isPermanent, PermanentError } from '../definition/permanent-error.ts';
import { type Cause, type KubeError, messageOf } from '../kube/errors.ts';
import { formatPath, type JsonPath, parsePath, valueAt } from '../kube/json.ts';
import { kubectl } from '../kube/kubectl.ts';
import { describe, type KubeObject, kindKey, refOf } from '../kube/objects.ts';
import { differences, isEmpty } from './diff.ts';
import { redact } from './secrets.ts';

export const IMMUTABLE = 'ImmutableField';

/** Any other may hold data, or stand for something that does. */
const STATELESS_KINDS = [
  '/Service',
  'apps/DaemonSet',
  'apps/Deployment',
  'batch/Job',
  'rbac.authorization.k8s.io/ClusterRoleBinding',
  'rbac.authorization.k8s.io/RoleBinding',
];

const IMMUTABLE_WORDS =
  /immutable|(may|must|can) ?not (be )?(change|update|modif)|updates to .* are forbidden|can ?not be less than/i;

export const saysImmutable = ({ message }: Cause): boolean => IMMUTABLE_WORDS.test(detailOf(message));

/** Whether a webhook, a policy or a quota objects. Each may answer with any code, and may object to another object. */
export const isDenial = (error: unknown): boolean =>
  /admission webhook ".*" denied the request|ValidatingAdmissionPolicy .* denied request|exceeded quota/.test(
    messageOf(isPermanent(error) ? error.cause : error),
  );

/** Some messages quote a whole pod template before they come to the point. */
const detailOf = (message: string): string =>
  message.replace(/^Invalid value: [\w.&*[\]]*[{[].*[}\]]: /s, '').split('\n')[0] ?? '';

export function invalidObject(desired: KubeObject, error: KubeError): PermanentError {
  const causes = error.causes.map(
    ({ field, message }) => `${field && field !== '<nil>' ? `${field}: ` : ''}${detailOf(message)}`,
  );
  const detail = causes.join('; ') || error.message.replace(/^Could not .*?: /, '');
  const message = `${describe(refOf(desired))} is invalid: ${detail}. Correct what the function returns for it.`;
  return new PermanentError(redact(message, [desired]), { reason: 'Invalid', cause: error });
}

/** @param loss Why `recreate` is no way out. */
export function immutableChange(desired: KubeObject, live: KubeObject, causes: Cause[], loss?: string): PermanentError {
  const fields = [...new Set(causes.flatMap((cause) => immutableFields(desired, live, cause)))].slice(0, 5);
  const message =
    `${describe(refOf(desired))} cannot be changed in ${fields.join(', ')} (${detailOf(causes[0]?.message ?? '')}). ` +
    (loss ? `It is not recreated, because ${loss}. ` : '') +
    (STATELESS_KINDS.includes(kindKey(live))
      ? `Undo the change, or have it created again: ${kubectl('delete', refOf(live))}`
      : 'Undo the change.');
  return new PermanentError(redact(message, [desired, live]), { reason: IMMUTABLE });
}

/**
 * A claim names only `spec`, and lists the fields that may change. So does a StatefulSet before Kubernetes 1.37, which
 * names a whole field such as `spec.volumeClaimTemplates`.
 */
export function immutableFields(desired: KubeObject, live: KubeObject, { field, message }: Cause): string[] {
  if (field !== 'spec' && kindKey(live) !== 'apps/StatefulSet') return [field];
  const mayChange = ([, name]: JsonPath): boolean => new RegExp(`\\b${name}\\b`).test(detailOf(message));
  const path = parsePath(field);
  const changed = differences(valueAt(live, path), valueAt(desired, path), path)
    // What we leave out, or set to a zero that is not stored, is the server's default.
    .filter(({ before, after }) => after !== undefined && (before !== undefined || !isEmpty(after)))
    .filter((difference) => !mayChange(difference.path));
  return changed.length > 0 ? changed.map((difference) => formatPath(difference.path)) : [field];
}
