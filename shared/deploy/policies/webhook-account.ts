// The webhooks' pod has to write caBundles, and RBAC cannot narrow `patch` to a field. Unchecked, its account could have
// every Secret sent to it for review, or have the garbage collector delete a CRD.
import type { Labels } from '../../kube/labels.ts';
import { groupOf, type KubeObject } from '../../kube/objects.ts';
import { configurationNameOf, type ServiceRef, VALIDATING } from '../../webhooks/configuration.ts';
import { CRD } from '../installed-kinds.ts';
import { boundPolicy } from './policy.ts';

/** CEL: two maps are equal, apart from the keys that `free` lists. */
const sameBut = (now: string, old: string, free: string): string =>
  `${now}.all(k, k in ${free} || k in ${old} && ${now}[k] == ${old}[k]) && ${old}.all(k, k in ${free} || k in ${now})`;

const sameTarget = (now: string, old: string): string =>
  sameBut(`${now}.clientConfig`, `${old}.clientConfig`, "['caBundle']");

const [NOW, OLD] = ['dyn(object)', 'dyn(oldObject)'];

const METADATA = sameBut(`${NOW}.metadata`, `${OLD}.metadata`, "['managedFields', 'generation', 'resourceVersion']");

/** See `withSpecRules`. */
const SPEC_RULES = `!has(w.rules) || ${OLD}.webhooks.exists(u, u.name == 'update.' + w.name.substring(5) && u.rules == w.rules)`;
const FREE = "(w.name.startsWith('spec.') ? ['clientConfig', 'rules', 'matchConditions'] : ['clientConfig'])";

const WEBHOOKS = [
  `${NOW}.?webhooks.orValue([]).map(w, w.name) == ${OLD}.webhooks.map(w, w.name)`,
  `${NOW}.webhooks.all(w, !w.name.startsWith('spec.') || ${SPEC_RULES})`,
  `${NOW}.webhooks.all(w, ${OLD}.webhooks.all(o, o.name != w.name || ${sameBut('w', 'o', FREE)} && ${sameTarget('w', 'o')}))`,
];

const CONVERSION = [
  sameBut(`${NOW}.spec`, `${OLD}.spec`, "['conversion']"),
  sameTarget(`${NOW}.spec.conversion.webhook`, `${OLD}.spec.conversion.webhook`),
  sameBut(`${NOW}.spec.conversion.webhook`, `${OLD}.spec.conversion.webhook`, "['clientConfig']"),
];

export function webhookAccountPolicy(service: ServiceRef, labels: Labels): KubeObject[] {
  const account = `system:serviceaccount:${service.namespace}:${service.name}`;
  const onlyCaBundle = (group: string, checks: string[]): object => ({
    expression: [`request.kind.group != '${group}' || ${METADATA}`, ...checks].join(' &&\n'),
    message: 'The account of the webhooks may change only their caBundle.',
  });
  const configurations = ['mutatingwebhookconfigurations', 'validatingwebhookconfigurations'];
  return boundPolicy(
    { name: configurationNameOf(service), labels },
    [
      { apiGroups: [groupOf(VALIDATING)], resources: configurations, operations: ['UPDATE'] },
      { apiGroups: [groupOf(CRD)], resources: ['customresourcedefinitions'], operations: ['UPDATE'] },
      { apiGroups: [''], resources: ['secrets'], operations: ['CREATE'], resourceNames: [service.name] },
    ],
    {
      matchConditions: [{ name: 'account', expression: `request.userInfo.username == '${account}'` }],
      validations: [
        onlyCaBundle(groupOf(VALIDATING), WEBHOOKS),
        onlyCaBundle(groupOf(CRD), CONVERSION),
        {
          // Kubernetes would fill one of another type with the token of any account in the namespace.
          expression: `request.kind.group != '' || ${NOW}.type == 'kubernetes.io/tls'`,
          message: 'The account of the webhooks may create only a TLS Secret.',
        },
      ],
    },
  );
}
