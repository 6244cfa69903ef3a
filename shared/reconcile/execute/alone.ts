// Dry runs keep one child's refusal from leaving others changed. Where only one child changes, its write can ask.
import { planChange } from '../../apply/change.ts';
import { replacedValues } from '../../apply/replaced-values.ts';
import { isPermanent } from '../../definition/permanent-error.ts';
import type { ObjectClient } from '../../kube/client.ts';
import type { Plan } from '../plan/plan.ts';
import { applyChild } from './actions.ts';
import { intentOf } from './dry-run.ts';
import type { Journal } from './journal.ts';
import { isReplaceablePod } from './replace-pod.ts';

/** Does nothing if the change is not that simple, or is refused. A dry run then finds the reason, or a way around. */
export async function applyIfAlone(client: ObjectClient, plan: Plan, journal: Journal): Promise<void> {
  const [child, another] = plan.apply;
  const receipt = child?.entry?.receipt;
  if (!receipt || another || plan.observed.isSameRevision || journal.isBlocked(child.desired.ref)) return;
  const { ref, object, options, hold } = child.desired;
  if (hold || child.entry?.held) return;
  if (options.replaces?.length && plan.replaceable.length > 0) return;
  const intent = await intentOf(plan.observed, child);
  if (isReplaceablePod(intent)) return;
  const replaced = !options.patch && intent.live && replacedValues(object, intent.live, intent.manager, receipt);
  if (!replaced) return;
  try {
    journal.steps.push(await applyChild(client, child, await planChange(client, { ...intent, replaced })));
  } catch (error) {
    if (!isPermanent(error)) journal.fail(ref, error);
  }
}
