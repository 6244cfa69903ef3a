// What an operator may ask for, and OLM cannot give.
import { functionsOf, type OperatorDefinition } from '../../definition/operator.ts';
import { isConverted } from '../../definition/versions.ts';
import type { WebhookDefinition } from '../../definition/webhook.ts';
import { UsageError } from '../../kube/errors.ts';
import { groupOf, sameKind } from '../../kube/objects.ts';
import { NAMESPACE } from '../installed-kinds.ts';

const OLM_GROUP = 'operators.coreos.com';

/** For the administrator, who reads the bundle's description and not the author's terminal. */
export const UNINSTALLING =
  'Uninstalling turns off the conversion between versions of these resources. Before you uninstall, have all of them ' +
  'stored in the current version, as `stillpoint migrate` does. Afterwards use only that version, or fields are lost.';

/** OLM gives a webhook no namespace selector. The pod lets the usual namespaces pass, but only while it runs. */
const reachesSystem = ({ resource, failurePolicy }: WebhookDefinition): boolean =>
  failurePolicy === 'Fail' && (resource.namespaced || sameKind(resource, NAMESPACE));

export function refuseInexpressible(operators: readonly OperatorDefinition[]): void {
  for (const webhook of operators.flatMap(({ webhooks }) => webhooks)) {
    const { name, resource } = webhook;
    if (groupOf(resource) === OLM_GROUP)
      throw new UsageError(`The webhook ${name} is for ${resource.kind}, and OLM allows none for its own kinds.`);
    if (reachesSystem(webhook) && Object.keys(resource.labels).length === 0) {
      throw new UsageError(
        `OLM cannot keep the webhook ${name} out of kube-system or its own namespace. While no pod answers, it would refuse ` +
          `every ${resource.kind} there too. Give it resource.labels, or failurePolicy: 'Ignore'.`,
      );
    }
  }
}

export const cautionsAbout = (operators: readonly OperatorDefinition[]): string[] => [
  ...operators
    .filter(({ settings }) => Object.keys(settings.accountAnnotations).length > 0)
    .map(
      ({ name }) =>
        `OLM makes the ServiceAccount ${name}, without settings.accountAnnotations. ` +
        'Whoever installs it must add them and restart the pod. Upgrades keep them.',
    ),
  ...operators
    .flatMap(({ webhooks }) => webhooks.filter(reachesSystem))
    .map(({ name }) => `While no pod answers, the webhook ${name} refuses objects with its labels in kube-system too.`),
  ...functionsOf(operators)
    .filter(isConverted)
    .map(
      ({ name }) => `${name} has versions, which nothing converts once OLM has uninstalled it. Migrate before that.`,
    ),
];
