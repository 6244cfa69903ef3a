// The API server lets nobody grant a right that they lack. Its refusal does not name the verbs that lift that rule.
import { hasCode, KubeError } from '../kube/errors.ts';
import { valueAt } from '../kube/json.ts';
import { describe, groupOf, type KubeObject, refOf } from '../kube/objects.ts';

const RBAC = 'rbac.authorization.k8s.io';
const ESCALATION = /attempting to grant RBAC permissions not currently held|privileges to use the aggregationRule/;
const SHOWN_RULES = 3;

/** Any other error comes back as it is. The code stays, since a binding may pass once its role is written. */
export function explainEscalation(object: KubeObject, error: unknown): unknown {
  if (groupOf(object) !== RBAC || !hasCode(error, 403) || !ESCALATION.test(error.message)) return error;
  const role = valueAt(object, ['roleRef']) as { kind: string; name: string } | undefined;
  const resource = `${(role ?? object).kind.toLowerCase()}s`;
  const verb = role ? 'bind' : 'escalate';
  const only = role ? `resourceNames: [${JSON.stringify(role.name)}], ` : '';
  const rule = `{ apiGroups: ["${RBAC}"], resources: ["${resource}"], ${only}verbs: ["${verb}"] }`;
  const lacking = error.message.match(/\{(APIGroups|NonResourceURLs):[^}]*\}/g) ?? [];
  const more = lacking.length > SHOWN_RULES ? [`and ${lacking.length - SHOWN_RULES} more`] : [];
  const instead =
    lacking.length > 0
      ? ` Or add the rights themselves: ${[...lacking.slice(0, SHOWN_RULES), ...more].join(', ')}.`
      : '';
  const subject = `${describe(refOf(object))} grants rights that the function does not have`;
  return new KubeError(
    error.method,
    403,
    `${subject}, so it needs \`${verb}\`. Add ${rule} to its \`rbac\`, and deploy it again.${instead}`,
  );
}
