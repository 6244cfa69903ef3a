// Finds the ConfigMaps and Secrets that the pods of a workload with `rollOnChange` use.
import { digest } from '../../apply/digest.ts';
import { podSpecOf } from '../../apply/pod-template.ts';
import { type Mount, mountsOf } from '../../apply/pod-uses.ts';
import type { Context } from '../../definition/definition.ts';
import { invalidResult } from '../../definition/permanent-error.ts';
import { type JsonObject, valueAt } from '../../kube/json.ts';
import { describe, type KubeObject, objectKey } from '../../kube/objects.ts';
import type { Observed } from '../observe/observe.ts';
import type { DesiredChild, Mounted } from './desired.ts';
import { findKind } from './reach.ts';

type Looker = Pick<Context, 'get'> & { observed: Observed };

function mountedContent(object: KubeObject | undefined, { keys }: Mount): unknown {
  const data: JsonObject = { ...(object?.data as JsonObject), ...(object?.binaryData as JsonObject) };
  return keys ? keys.map((key) => valueAt(data, [key])) : data;
}

/** The `objectKey` of each ConfigMap and Secret that a child's pods use. */
export function mountedKeys({ ref: { namespace }, object }: DesiredChild): string[] {
  const podSpec = podSpecOf(object) ?? valueAt(object, ['spec', 'template', 'spec']);
  return mountsOf((podSpec ?? {}) as JsonObject).map(({ kind, name }) =>
    objectKey({ apiVersion: 'v1', kind, namespace, name }),
  );
}

/** @param own The children that are returned beside it, by key. Left out, any that the function owns is looked up. */
export async function withMounts(
  lookups: Looker,
  workload: DesiredChild,
  own?: ReadonlyMap<string, DesiredChild>,
): Promise<DesiredChild> {
  const { ref, object, options } = workload;
  if (!options.rollOnChange) return workload;
  const { fn, inventory, children, reader } = lookups.observed;
  const running = children.get(workload.key);
  const isTurnedOn = running && !running.mountsStamp && !inventory.get(workload.key)?.unstamped;
  const { reads, owns } = fn;
  const podSpec = podSpecOf(object);
  if (!podSpec || ref.kind === 'Pod')
    throw invalidResult(`${describe(ref)} has no pod template, so it cannot \`rollOnChange\`.`);
  const resolve = async (mount: Mount): Promise<Mounted> => {
    const { kind, name, optional } = mount;
    const [type, { namespace }] = [{ apiVersion: 'v1', kind }, ref];
    const key = objectKey({ ...type, namespace, name });
    const child = own?.get(key);
    // A Secret that the effect has returned is a child, though `reconcile` does not return it.
    if (!child && !inventory.get(key)?.generated && !findKind(own ? reads : [...reads, ...owns], type))
      throw invalidResult(`${describe(ref)} mounts ${kind} ${name}. For \`rollOnChange\`, add ${kind} to \`reads\`.`);
    const source = child?.object ?? (await lookups.get(type, name, { namespace }));
    const contentOf = (holder?: KubeObject): string => digest([kind, name, mountedContent(holder, mount)]);
    return {
      key,
      isSecret: kind === 'Secret',
      content: contentOf(source),
      liveContent: child && isTurnedOn ? contentOf(await reader.get(child.ref)) : undefined,
      uid: source?.metadata.uid,
      isImminent: child?.after.length === 0,
      isLacking: !optional && !source,
    };
  };
  return { ...workload, mounts: await Promise.all(mountsOf(podSpec).map(resolve)) };
}
