// Takes an object from a file through an operator's webhooks, as the API server would.
import { normalize } from '../apply/normalize.ts';
import { isSecret, redact } from '../apply/secrets.ts';
import { intercepts, type WebhookDefinition } from '../definition/webhook.ts';
import { UsageError } from '../kube/errors.ts';
import type { KubeObject } from '../kube/objects.ts';
import { type Interception, intercept } from '../webhooks/intercept.ts';

/** Rejects with what a webhook throws. Without `old`, the object is being created. */
export async function throughWebhooks(
  webhooks: readonly WebhookDefinition[],
  written: KubeObject,
  old?: KubeObject,
): Promise<Interception> {
  // A webhook sees a Secret's stringData as data.
  const before = isSecret(written) ? { ...normalize(written), metadata: written.metadata } : written;
  const warnings = new Set<string>();
  let object = before;
  for (const phase of ['mutate', 'validate']) {
    for (const webhook of webhooks) {
      if (!intercepts(webhook, object) && !(old && intercepts(webhook, old))) continue;
      const { apiVersion, kind } = webhook.resource;
      if (object.apiVersion !== apiVersion)
        throw new UsageError(`The webhook ${webhook.name} takes a ${kind} as ${apiVersion}. Write it in that version.`);
      const interception = await intercept(webhook, object, old);
      for (const warning of interception.warnings) warnings.add(redact(warning, [object, old ?? object]));
      if (phase === 'mutate') object = interception.after;
    }
  }
  return { before, after: object, warnings: [...warnings] };
}
