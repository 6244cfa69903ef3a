// Adds to a report why its workloads' pods do not run. A workload's status does not change when that does, and a watch
// of all pods would never be still, so the parent comes back a few times while a pod is young. Then the sweep takes over.
import { redact } from '../../apply/secrets.ts';
import type { KubeClient } from '../../kube/client.ts';
import { objectKey } from '../../kube/objects.ts';
import { after, type Step } from '../observe/change-set.ts';
import { type Finding, inspectPods } from '../observe/inspect-pods.ts';
import { mainCondition, shorten } from './conditions.ts';
import type { Report } from './report.ts';

const MAX_WORKLOADS = 5;
const SHOWN = 2;
const MAX_SENTENCE_LENGTH = 350;
const LOOK_AT_AGES_MS = [5, 15, 30, 60, 120, 300, 600].map((seconds) => seconds * 1000);

export async function withPodTroubles(
  report: Report,
  steps: readonly Step[],
  client: KubeClient,
  now: number,
): Promise<Report> {
  const { observed, record, shown = [], wakeAt = Infinity } = report;
  const main = mainCondition(report);
  // Any other stall has a cause of its own. A parent of someone else's kind has no conditions of ours.
  if (!main || (main.kind === 'stalled' && main.reason !== 'ChildFailed') || !observed.fn.resource.own) return report;
  const { children } = after(observed, steps);
  const unready = (record.children ?? []).flatMap((entry) => {
    const child = entry.patch ? undefined : children.get(objectKey(entry));
    return child?.workload ? [{ ...child, workload: child.workload }] : [];
  });
  if (unready.length === 0) return report;

  const inspecting = unready.slice(0, MAX_WORKLOADS).map((child) =>
    // Whatever goes wrong, such as a missing right, costs only the detail.
    inspectPods({ client, reader: observed.reader, now }, child).catch((): Finding => ({})),
  );
  const findings = await Promise.all(inspecting);
  const sentences = findings.flatMap(({ trouble }) =>
    trouble ? `${shorten(redact(trouble, shown).replace(/\.$/, ''), MAX_SENTENCE_LENGTH)}.` : [],
  );
  const looks = findings.flatMap(({ unsettledSince = -Infinity }) =>
    LOOK_AT_AGES_MS.map((age) => unsettledSince + age),
  );
  return {
    ...report,
    podTroubles: sentences.slice(0, SHOWN).join(' ') || undefined,
    wakeAt: Math.min(wakeAt, ...looks.filter((time) => time > now)),
  };
}
