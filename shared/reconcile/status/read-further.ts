// What a report needs beyond the plan and its changes. It is the only part of the status step that reads.
import { setTimeout as sleep } from 'node:timers/promises';
import { isSecret } from '../../apply/secrets.ts';
import type { ChangeSet } from '../observe/change-set.ts';
import type { Plan } from '../plan/plan.ts';
import { type Rendered, render } from '../render/render.ts';
import type { Done } from './report.ts';
import { needsSecondRender } from './rewrites.ts';

export async function readFurther(
  { observed, lookups }: Rendered,
  plan: Plan,
  { steps, failure }: ChangeSet,
): Promise<Pick<Done, 'second' | 'secrets'>> {
  const ref = failure?.ref && isSecret(failure.ref) ? failure.ref : undefined;
  const live = ref && (await observed.reader.get(ref).catch(() => undefined));
  const again = (): Promise<Rendered> => render(observed, { ...lookups.options, storeSecret: undefined });
  // After a moment, so that a timestamp differs.
  const second = needsSecondRender(plan, steps) ? await sleep(2).then(again) : undefined;
  return { second: second?.desired, secrets: live ? [live] : [] };
}
