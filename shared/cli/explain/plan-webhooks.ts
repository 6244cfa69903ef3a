// What an operator's webhooks, as they are in its file, would make of an object that is written.
import { differences } from '../../apply/diff.ts';
import { normalize } from '../../apply/normalize.ts';
import { isSecret } from '../../apply/secrets.ts';
import { isPermanent } from '../../definition/permanent-error.ts';
import type { WebhookDefinition } from '../../definition/webhook.ts';
import { throughWebhooks } from '../../files/intercepted.ts';
import type { KubeClient } from '../../kube/client.ts';
import { messageOf, unlessKindIsMissing } from '../../kube/errors.ts';
import { describe, type KubeObject, refOf } from '../../kube/objects.ts';
import type { Preview } from '../../reconcile/preview.ts';
import { withoutDecoys } from './mask.ts';
import { type ParentPlan, reportOf } from './plan-report.ts';
import { oneLine } from './terminal.ts';

export async function planInterception(
  webhooks: readonly WebhookDefinition[],
  client: KubeClient,
  written: KubeObject,
): Promise<ParentPlan> {
  const ref = refOf(written);
  const live = await client.get(ref).catch(unlessKindIsMissing);
  const secrets = [written, live ?? written].filter(isSecret).map((secret) => normalize(secret));
  const report = (found: Pick<Preview, 'steps' | 'condition'>): ParentPlan =>
    reportOf(
      written,
      { ...found, secrets, effectWouldRun: false },
      { before: withoutDecoys(), after: withoutDecoys() },
    );
  try {
    const { before, after, warnings } = await throughWebhooks(webhooks, written, live);
    for (const warning of warnings) console.error(`warning: ${describe(ref)}: ${oneLine(warning)}`);
    const changes = differences(before, after);
    const message = 'A webhook would change it before it is stored.';
    return report({
      steps: changes.length > 0 ? [{ ref, action: 'update', desired: after, differences: changes, message }] : [],
    });
  } catch (error) {
    const reason = isPermanent(error) ? 'Refused' : 'FunctionError';
    return report({ steps: [], condition: { kind: 'stalled', reason, message: messageOf(error) } });
  }
}
