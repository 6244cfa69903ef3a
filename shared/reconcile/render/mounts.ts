// Rolls a workload when, and only when, the content that its pods mount changes.
import { scrypt } from 'node:crypto';
import { digest } from '../../apply/digest.ts';
import { containersOf, podSpecOf, podTemplatePath } from '../../apply/pod-template.ts';
import { MOUNTS_ANNOTATION } from '../../definition/names.ts';
import { type JsonObject, recordsAt, valueAt } from '../../kube/json.ts';
import { describe, type KubeObject, objectKey } from '../../kube/objects.ts';
import type { Observed } from '../observe/observe.ts';
import { remembered } from '../observe/reader.ts';
import { nameOf, parentId } from '../parent/identity.ts';
import type { DesiredChild } from './desired.ts';
import { findKind, invalidResult } from './kinds.ts';
import type { Lookups } from './lookups.ts';

interface Mount {
  kind: 'ConfigMap' | 'Secret';
  name: string;
  /** All of them, if left out. */
  keys?: string[];
  optional: boolean;
}

function mountsOf(podSpec: JsonObject): Mount[] {
  const volumes = recordsAt(podSpec, ['volumes']);
  const sources = [
    ...volumes,
    ...volumes.flatMap((volume) => recordsAt(volume, ['projected', 'sources'])),
    ...containersOf(podSpec).flatMap((container) => [
      ...recordsAt(container, ['envFrom']),
      ...recordsAt(container, ['env']).map(({ valueFrom }) => valueFrom),
    ]),
  ];
  return sources.flatMap((source) =>
    Object.entries(source ?? {}).flatMap(([field, reference]): Mount[] => {
      const kind = /^(configMap|secret)(Ref|KeyRef)?$/.exec(field)?.[1];
      const name = reference?.name ?? reference?.secretName;
      if (!kind || !name) return [];
      const keys = reference.key ? [reference.key] : recordsAt(reference, ['items']).map(({ key }) => String(key));
      const optional = !!reference.optional;
      return [{ kind: kind === 'secret' ? 'Secret' : 'ConfigMap', name, optional, ...(keys.length > 0 && { keys }) }];
    }),
  );
}

function mountedContent(object: KubeObject | undefined, { keys }: Mount): unknown {
  const data: JsonObject = { ...(object?.data as JsonObject), ...(object?.binaryData as JsonObject) };
  return keys ? keys.map((key) => valueAt(data, [key])) : data;
}

export async function stampMounts(observed: Observed, lookups: Lookups, all: DesiredChild[]): Promise<void> {
  const workloads = all.filter(({ options }) => options.rollOnChange);
  const own = new Map(workloads.length > 0 ? all.map((child) => [child.key, child]) : []);
  for (const { ref, object } of workloads) {
    const [podSpec, path] = [podSpecOf(object), podTemplatePath(object)];
    if (!podSpec || !path) throw invalidResult(`${describe(ref)} has no pod template, so it cannot \`rollOnChange\`.`);
    const fetch = async ({ kind, name }: Mount): Promise<KubeObject | undefined> => {
      const type = { apiVersion: 'v1', kind };
      const child = own.get(objectKey({ ...type, namespace: ref.namespace, name }));
      if (child && !child.options.patch) return child.object;
      if (findKind(observed.fn.reads, type)) return lookups.get(type, name, { namespace: ref.namespace });
      throw invalidResult(`${describe(ref)} mounts ${kind} ${name}. For \`rollOnChange\`, add ${kind} to \`reads\`.`);
    };
    const mounts = mountsOf(podSpec);
    const objects = await Promise.all(mounts.map(fetch));
    // New pods could not start without it, and it may come back unchanged, so the running ones are left alone.
    const isIncomplete = mounts.some(({ optional }, index) => !optional && !objects[index]);
    const annotation = [...path, 'metadata', 'annotations', MOUNTS_ANNOTATION];
    const current = isIncomplete ? valueAt(await observed.reader.get(ref), annotation) : undefined;
    const template = valueAt(object, path) as { metadata?: { annotations?: JsonObject } };
    const stamp = current ?? (await stampOf(observed, mounts, objects));
    template.metadata = {
      ...template.metadata,
      annotations: { ...template.metadata?.annotations, [MOUNTS_ANNOTATION]: stamp },
    };
  }
}

const MAX_REMEMBERED = 20_000;
const slowDigests = new Map<string, Promise<string>>();

/** Whoever can read the workload sees this, so where a Secret is involved it is salted and slow to guess against. */
async function stampOf({ parent }: Observed, mounts: Mount[], objects: (KubeObject | undefined)[]): Promise<string> {
  const salt = parentId(nameOf(parent));
  const parts = mounts.map((mount, index) => digest([mount.kind, mount.name, mountedContent(objects[index], mount)]));
  const quick = digest([...new Set(parts)].sort(), salt);
  if (!mounts.some(({ kind }) => kind === 'Secret')) return quick;
  if (slowDigests.size >= MAX_REMEMBERED) slowDigests.clear();
  const stretch = (): Promise<string> =>
    new Promise((resolve, reject) =>
      scrypt(quick, salt, 9, { N: 2048 }, (error, key) => (error ? reject(error) : resolve(key.toString('base64url')))),
    );
  return remembered(slowDigests, quick, stretch);
}
