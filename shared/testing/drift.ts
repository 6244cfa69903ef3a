// Damages children as a careless person might, and sees whether they come back.
import { runningPodsPath } from '../apply/pod-template.ts';
import { KEEP_ANNOTATION } from '../definition/names.ts';
import type { KubeClient, PatchOperation } from '../kube/client.ts';
import { KubeError } from '../kube/errors.ts';
import { formatPath, type JsonPath, toPointer, valueAt, withValueAt } from '../kube/json.ts';
import { describe, type KubeObject, type LiveObject, refOf } from '../kube/objects.ts';
import type { LocalRuntime } from '../local/runtime.ts';
import type { DesiredChild } from '../reconcile/render/desired.ts';
import { settle } from './settle.ts';
import { withCurrent } from './with-current.ts';

interface Field {
  path: JsonPath;
  value: string | number | boolean;
}

/** Changing the key of a list item makes it someone else's item, which is rightly left alone. */
const LIST_KEYS = new Set<unknown>(['name', 'port', 'containerPort', 'protocol', 'mountPath']);
const MOST_EDITS = 100;

/** Edits every field that the function sets and the server lets change, and then deletes each child that may go. */
export async function unrepaired(
  runtime: LocalRuntime,
  client: KubeClient,
  desired: DesiredChild[],
): Promise<string[]> {
  const recover = async (): Promise<void> => {
    await settle(runtime, client, { ready: true });
    // Some kinds cannot be watched.
    await runtime.sweep();
    await settle(runtime, client, { ready: true });
  };
  const isKept = ({ object }: DesiredChild): unknown => object.metadata.annotations?.[KEEP_ANNOTATION];
  const children = desired.filter((child) => !child.options.runOnce && !child.generated);
  const faults: string[] = [];

  const edits = new Map<DesiredChild, Field[]>();
  for (const child of children)
    edits.set(child, await withCurrent(client, child.ref, (live) => edit(client, live, unheldPart(child))));
  await recover();
  for (const [{ ref }, fields] of edits) {
    const live = await client.get(ref);
    const stayed = fields.filter(({ path, value }) => !holds(live, path, value)).map(({ path }) => formatPath(path));
    if (stayed.length > 0) faults.push(`an edit to ${describe(ref)} stayed: ${stayed.join(', ')}`);
  }

  for (const { ref, options } of children.filter((child) => !isKept(child))) {
    if (options.patch || (await client.get(ref))?.metadata.finalizers?.length) continue;
    await withCurrent(client, ref, (live) => client.delete(live));
    await recover();
    if (!(await client.get(ref))) faults.push(`${describe(ref)} was deleted and did not come back`);
  }
  return faults;
}

/** To put back what is held would restart the pods, which the function has forbidden. */
function unheldPart({ object, hold }: DesiredChild): KubeObject {
  const pods = hold && runningPodsPath(object);
  return pods ? withValueAt(object, pods, undefined) : object;
}

async function edit(client: KubeClient, live: LiveObject, desired: KubeObject): Promise<Field[]> {
  const { apiVersion: _version, kind: _kind, metadata: _metadata, ...content } = desired;
  const candidates = fieldsOf(content, []).filter(
    ({ path, value }) => valueAt(live, path) === value && !isListKey(path),
  );
  const accepted: Field[] = [];
  const patch = (fields: Field[], dryRun: boolean): Promise<LiveObject> =>
    client.patch(refOf(live), fields.map(damage), { manager: 'stillpoint.tamper', dryRun });
  for (const field of candidates.slice(0, MOST_EDITS)) {
    try {
      await patch([...accepted, field], true);
      accepted.push(field);
    } catch (error) {
      if (!(error instanceof KubeError)) throw error;
    }
  }
  if (accepted.length > 0) await patch(accepted, false);
  return accepted;
}

function fieldsOf(value: unknown, path: JsonPath): Field[] {
  if (Array.isArray(value)) return value.flatMap((item, index) => fieldsOf(item, [...path, index]));
  if (typeof value !== 'object') return value === undefined ? [] : [{ path, value: value as Field['value'] }];
  return Object.entries(value ?? {}).flatMap(([key, inner]) => fieldsOf(inner, [...path, key]));
}

const isListKey = (path: JsonPath): boolean => typeof path.at(-2) === 'number' && LIST_KEYS.has(path.at(-1));

function damage({ path, value }: Field): PatchOperation {
  // Four letters keep a name, a label and base64 valid.
  const other = typeof value === 'string' ? `aaaa${value}` : typeof value === 'number' ? value + 1 : !value;
  return { op: 'replace', path: toPointer(path), value: other };
}

/** At any index of a list, since a repair may put our item beside a damaged one that now counts as another. */
function holds(value: unknown, [step, ...rest]: JsonPath, wanted: unknown): boolean {
  if (step === undefined) return value === wanted;
  if (Array.isArray(value)) return value.some((item) => holds(item, rest, wanted));
  return holds(valueAt(value, [step]), rest, wanted);
}
