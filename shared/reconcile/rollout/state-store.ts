// A rollout's state is a ConfigMap beside the function. Each write is conditional, so no instance needs to lead.
import { createOnly, updateOnly } from '../../apply/write.ts';
import { fieldManagerOf, rolloutStateOf } from '../../definition/names.ts';
import { isRecord, sameJson, tryParseJson, valueAt } from '../../kube/json.ts';
import type { KubeObject, LiveObject } from '../../kube/objects.ts';
import type { Controller } from '../context/controller.ts';
import type { RolloutState } from './waves.ts';

type Place = Pick<Controller, 'fn' | 'client' | 'namespace'>;

export interface StoredState {
  /** Left out if there is none that can be trusted. */
  state?: RolloutState;
  live?: LiveObject;
}

const headOf = ({ fn, namespace }: Place): KubeObject => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { namespace, name: rolloutStateOf(fn.name) },
});

export async function readState(place: Place): Promise<StoredState> {
  const { apiVersion, kind, metadata } = headOf(place);
  const live = await place.client.get({ apiVersion, kind, ...metadata });
  return { live, state: live && stateIn(live, place.fn.name) };
}

/** Whether a ConfigMap of that name is a rollout's state, trusted or not, and no one else's. */
export const holdsState = ({ data }: KubeObject): boolean => sameJson(Object.keys(data ?? {}).sort(), ['state', 'uid']);

/** One from a backup has another uid, or was written by someone else. It may allow a wave that is far too large. */
export function stateIn(live: LiveObject, functionName: string): RolloutState | undefined {
  const manager = fieldManagerOf(functionName);
  const writers = live.metadata.managedFields?.filter(({ fieldsV1 }) => fieldsV1?.['f:data']?.['f:state']) ?? [];
  if (valueAt(live, ['data', 'uid']) !== live.metadata.uid || !writers.some((one) => one.manager === manager))
    return undefined;
  const state = tryParseJson(String(valueAt(live, ['data', 'state'])));
  return isRecord(state) && Array.isArray(state.members) ? (state as unknown as RolloutState) : undefined;
}

/** Answers 409 if someone has written it since it was read. Returns the new resourceVersion. */
export async function writeState(place: Place, { live }: StoredState, state: RolloutState): Promise<string> {
  const [head, options] = [headOf(place), { manager: fieldManagerOf(place.fn.name) }];
  const read = live ?? (await createOnly(place.client, head, options));
  const data = { uid: read.metadata.uid, state: JSON.stringify(state) };
  return (await updateOnly(place.client, { ...head, data }, read, options)).metadata.resourceVersion;
}
