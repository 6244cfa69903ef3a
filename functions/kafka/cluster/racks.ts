// A pod cannot read its node's labels, so the function copies the rack onto it. The pod then needs no API rights.
import type { Patch } from 'stillpoint';
import { RACK, RACK_KEY } from '../model/names.ts';
import { hasRole, type Observed } from '../model/observe.ts';
import type { KafkaContext } from '../model/spec.ts';

export interface Racks {
  patches: Patch<'Pod'>[];
  problems: string[];
}

export async function assignRacks({ get }: KafkaContext, { pods }: Observed): Promise<Racks> {
  const racks: Racks = { patches: [], problems: [] };
  for (const { metadata, spec } of pods.filter((pod) => hasRole(pod, 'broker'))) {
    const { name, annotations = {}, deletionTimestamp } = metadata;
    const key = annotations[RACK_KEY];
    if (!key || !spec?.nodeName || annotations[RACK] || deletionTimestamp) continue;
    const rack = (await get('Node', spec.nodeName))?.metadata.labels?.[key];
    if (!rack) {
      racks.problems.push(`Pod ${name} cannot start until its node ${spec.nodeName} has the label ${key}`);
      continue;
    }
    racks.patches.push({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { name, annotations: { [RACK]: rack } },
      stillpoint: { patch: true, retain: true },
    });
  }
  return racks;
}
