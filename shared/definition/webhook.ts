// An admission webhook for any kind.
import type { ResourceInfo } from '../kube/builtin-kinds.ts';
import { hasLabels, type Labels } from '../kube/labels.ts';
import { groupOf, type KubeObject, sameKind, type TypeRef } from '../kube/objects.ts';
import { labelledKind } from './check-kinds.ts';
import { type Check, checkedBy, fields, refuse, satisfying } from './checks.ts';
import { workloadName } from './define.ts';
import type { HookReturn } from './types/input.ts';
import type { WebhookInput, WebhookResource, WebhookResult, WebhookVerdict } from './types/webhook-input.ts';

export interface WebhookDefinition {
  name: string;
  resource: TypeRef & ResourceInfo & { labels: Labels };
  failurePolicy: 'Fail' | 'Ignore';
  admit(request: { object: KubeObject; old?: KubeObject }): unknown;
}

// A file may hold its own copy of this module.
const DEFINED = Symbol.for('stillpoint.webhook');

/** No webhook sees it, nor the operator's own namespace, so that neither the cluster nor the webhook is locked out. */
export const SYSTEM_NAMESPACE = 'kube-system';

const webhookFields = fields({
  name: workloadName,
  resource: labelledKind,
  failurePolicy: satisfying<WebhookDefinition['failurePolicy']>(
    (value) => value === 'Fail' || value === 'Ignore',
    '"Fail" to refuse writes while the webhook does not answer, or "Ignore" to let them pass',
  ),
  admit: satisfying<WebhookDefinition['admit']>((value) => typeof value === 'function', 'a function'),
});

const webhook: Check<WebhookDefinition> = (value, at) => {
  const checked = webhookFields(value, at);
  if (groupOf(checked.resource) === 'admissionregistration.k8s.io')
    refuse('resource', `is ${checked.resource.kind}, for which the API server calls no webhook.`);
  return checked;
};

/**
 * Checks or changes objects of any kind before they are stored. Give the result to `defineOperator`, in `webhooks`.
 *
 * @example
 * const pinned = defineWebhook({
 *   name: 'pinned',
 *   resource: { apiVersion: 'v1', kind: 'Pod' },
 *   failurePolicy: 'Ignore',
 *   admit: ({ object }) => ({ warnings: object.spec?.containers.filter(isUnpinned).map(({ name }) => `Pin ${name}.`) }),
 * });
 */
export function defineWebhook<
  const Resource extends WebhookResource,
  const Admitted extends HookReturn<WebhookResult<Resource>> = undefined,
>(input: WebhookInput<Resource, Admitted> & NoInfer<WebhookVerdict<Resource, Admitted>>): WebhookDefinition {
  return Object.defineProperty(checkedBy('defineWebhook', webhook, input), DEFINED, { value: true });
}

export const isWebhook = (value: unknown): value is WebhookDefinition =>
  typeof value === 'object' && value !== null && DEFINED in value;

/** As far as can be told without knowing where the operator is installed. */
export function intercepts({ resource }: WebhookDefinition, object: KubeObject): boolean {
  const { name, namespace, labels } = object.metadata;
  const place = sameKind(object, { apiVersion: 'v1', kind: 'Namespace' }) ? name : namespace;
  return sameKind(resource, object) && hasLabels(labels, resource.labels) && place !== SYSTEM_NAMESPACE;
}
