// The API server prunes what a schema does not name, so a narrower CRD silently loses users' data. One that asks
// for more refuses every later edit of what is stored.
import { UsageError } from '../../kube/errors.ts';
import { isRecord, type JsonObject, recordsAt, sameJson, valueAt } from '../../kube/json.ts';
import { describe, type KubeObject, refOf } from '../../kube/objects.ts';
import { allowLossCommand, isLossAllowed, KEEPS_UNKNOWN } from '../policies/keep-fields.ts';

/** Called before every write of a function's CRD to a cluster that is not ours. */
export function refuseCrdLosses(live: KubeObject | undefined, desired: KubeObject): void {
  if (!live || isLossAllowed(live)) return;
  const losses = crdLosses(live, desired);
  if (losses.length === 0) return;
  throw new UsageError(
    `${describe(refOf(desired))} would lose ${losses.join(', ')}. Keep each in the schema. ` +
      'Keep an old version in `versions` or `alsoServed` until you have deployed that and run `stillpoint migrate`. ' +
      `If the loss is meant, first run: ${allowLossCommand(live.metadata.name)}${live.metadata.generation}`,
  );
}

/** What objects stored under `live` would lose under `desired`, each as a phrase such as `the field spec.size`. */
export function crdLosses(live: KubeObject, desired: KubeObject): string[] {
  const [before, after] = [recordsAt(live, ['spec', 'versions']), recordsAt(desired, ['spec', 'versions'])];
  const stored = (valueAt(live, ['status', 'storedVersions']) ?? []) as string[];
  const schemaOf = (version?: JsonObject): unknown => valueAt(version, ['schema', 'openAPIV3Schema']);
  const storage = after.find((version) => version.storage);
  const losses = stored.flatMap((name) => {
    const [old, fresh] = [before, after].map((versions) => versions.find((version) => version.name === name));
    return [
      ...(fresh ? [] : [`the stored version ${name}`]),
      ...lostFields(schemaOf(old), schemaOf(fresh ?? storage), ''),
    ];
  });
  return [...new Set(losses)];
}

function lostFields(before: unknown, after: unknown, path: string): string[] {
  if (!isRecord(before)) return [];
  if (!isRecord(after)) return [`the field ${path}`];
  if (!holds(after, before)) return [`the ${typeOf(before)} values of ${path}`];
  const step = (name: string): string => (path ? `${path}.${name}` : name);
  const member = (old: unknown, fresh: unknown, name: string): string[] =>
    fresh === undefined && after[KEEPS_UNKNOWN] ? [] : lostFields(old, fresh, step(name));
  // The server keeps these whatever the schema says.
  const isImplied = (name: string): boolean => path === '' && ['apiVersion', 'kind', 'metadata'].includes(name);
  const fields = Object.entries(before.properties ?? {}).filter(([name]) => !isImplied(name));
  const keepsUnknown = after[KEEPS_UNKNOWN] || after.additionalProperties;
  const demanded = listAt(after, 'required').filter(
    (name) =>
      !listAt(before, 'required').includes(name) &&
      valueAt(after, ['properties', String(name), 'default']) === undefined,
  );
  return [
    ...demanded.map((name) => `the objects without ${step(String(name))}, which is newly required`),
    ...lostValues(before, after, path),
    ...(before[KEEPS_UNKNOWN] && !keepsUnknown ? [`the undeclared fields of ${path || 'the object'}`] : []),
    ...fields.flatMap(([name, old]) =>
      member(old, valueAt(after, ['properties', name]) ?? after.additionalProperties, name),
    ),
    ...member(before.additionalProperties, after.additionalProperties, '*'),
    ...(after.items ? lostFields(before.items, after.items, `${path}[]`) : []),
  ];
}

const listAt = (schema: JsonObject, keyword: string): unknown[] => [schema[keyword] ?? []].flat();

function lostValues(before: JsonObject, after: JsonObject, path: string): string[] {
  if (!after.enum) return [];
  if (!before.enum) return [`the values of ${path} outside its new enum`];
  return listAt(before, 'enum')
    .filter((value) => !listAt(after, 'enum').some((kept) => sameJson(kept, value)))
    .map((value) => `the value ${JSON.stringify(value)} of ${path}`);
}

const typeOf = (schema: JsonObject): string =>
  String(schema.type ?? (schema['x-kubernetes-int-or-string'] ? 'integer or string' : 'free-form'));

/** Whether every value of the old type is one of the new. */
function holds(after: JsonObject, before: JsonObject): boolean {
  const [fresh, old] = [typeOf(after), typeOf(before)];
  return fresh === 'free-form' || fresh.includes(old) || (fresh === 'number' && old === 'integer');
}
