// The API server runs only the rules of the version that was sent, so an old version would be a way round the stored
// one's. No CEL runs here, but the rule that guards data has one spelling.
import { fieldOf, type Structural } from '../../definition/schema/structural.ts';
import { formatPath, isRecord, type JsonPath, sameJson, valueAt } from '../../kube/json.ts';

const UNCHANGED = /^(?:self((?:\.\w+)*)==oldSelf\1|oldSelf((?:\.\w+)*)==self\2)$/;

/** A message for each rule such as `self == oldSelf` that the change breaks. */
export function changedImmutables(value: unknown, old: unknown, schema: Structural, path: JsonPath = []): string[] {
  if (value === undefined || old === undefined) return [];
  const broken = (schema['x-kubernetes-validations'] ?? []).flatMap(({ rule, message }) => {
    const match = UNCHANGED.exec(rule.replace(/\s/g, ''));
    const field = (match?.[1] ?? match?.[2])?.split('.').slice(1);
    const isBroken = field && !sameJson(valueAt(value, field), valueAt(old, field));
    return isBroken ? `${formatPath([...path, ...field])}: ${message ?? `failed rule: ${rule}`}` : [];
  });
  const within = (key: string | number, before: unknown, inner: Structural = {}): string[] =>
    changedImmutables(valueAt(value, [key]), before, inner, [...path, key]);
  if (isRecord(value))
    return [...broken, ...Object.keys(value).flatMap((key) => within(key, valueAt(old, [key]), fieldOf(schema, key)))];
  const keys = schema['x-kubernetes-list-map-keys'];
  if (!Array.isArray(value) || !Array.isArray(old) || !Array.isArray(keys)) return broken;
  const earlier = (item: unknown): unknown =>
    old.find((other) => keys.every((key) => sameJson(valueAt(item, [key]), valueAt(other, [key]))));
  return [...broken, ...value.flatMap((item, index) => within(index, earlier(item), schema.items))];
}
