// A parent in another of its versions. Converted there and back, it is what it was.
import type { ZodType } from 'zod';
import type { Converters, OwnResource } from '../../definition/definition.ts';
import { OUR_STATUS, resourceSchema } from '../../definition/schema/resource-schema.ts';
import { type Structural, withDefaults } from '../../definition/schema/structural.ts';
import { convertedVersion, inVersion, servedVersions } from '../../definition/versions.ts';
import { messageOf, UsageError } from '../../kube/errors.ts';
import { isRecord, type JsonObject, sameJson } from '../../kube/json.ts';
import { describe, type KubeObject, refOf } from '../../kube/objects.ts';
import { type Loss, lossBetween, merge } from '../../kube/three-way-merge.ts';
import { completed, pruned } from './shape.ts';
import { recordedLosses, wasTooLarge, withLosses } from './unconverted.ts';

/** The spec or the status, in one version. */
interface Side {
  schema: Structural;
  parser?: ZodType;
  /** The author's converter that leads away from here. */
  leave(value: unknown): unknown;
}

const schemas = new WeakMap<OwnResource, Map<string, Structural>>();

export const versionOf = ({ apiVersion }: { apiVersion: string }): string => apiVersion.replace(/^.*\//, '');

export async function convert(resource: OwnResource, object: KubeObject, to: string): Promise<KubeObject> {
  const from = versionOf(object);
  try {
    const unknown = [from, to].find((version) => !servedVersions(resource).includes(version));
    if (unknown) throw new Error(`the function has no version ${unknown}`);
    if (from === to) return object;
    const stored = await step(resource, object, from, 'up');
    return { ...(await step(resource, stored, to, 'down')), apiVersion: `${resource.group}/${to}` };
  } catch (error) {
    throw new UsageError(`${describe(refOf(object))} cannot be converted from ${from} to ${to}: ${messageOf(error)}`);
  }
}

/** Between the version `name` and the stored one. */
async function step(
  resource: OwnResource,
  object: KubeObject,
  name: string,
  way: keyof Converters,
): Promise<KubeObject> {
  const version = convertedVersion(resource, name);
  if (!version) return object;
  const [from, to] = way === 'up' ? [name, resource.version] : [resource.version, name];
  // The way down starts from what is stored, so a refusal there would fail every list.
  if (way === 'up' && wasTooLarge(object.metadata, to))
    throw new Error(`what only ${to} can express is too large to keep. Edit it as ${to}`);
  const recorded = recordedLosses(object.metadata, to);
  const part = (key: 'spec' | 'status', converters: Converters, value: unknown): ReturnType<typeof convertPart> => {
    const sideOf = (at: string): Side => ({
      schema: schemaOf(resource, at).properties?.[key] ?? {},
      parser: key === 'spec' ? inVersion(resource, at).spec : undefined,
      leave: at === name ? converters.up : converters.down,
    });
    return convertPart(value, sideOf(from), sideOf(to), recorded[key]);
  };
  const spec = isRecord(object.spec) ? await part('spec', version, object.spec) : undefined;
  const { ours, authors } = splitStatus(object.status);
  const status = version.status && authors ? await part('status', version.status, authors) : undefined;
  return {
    ...object,
    metadata: withLosses(object.metadata, { spec: spec?.loss, status: status?.loss }, from, to),
    ...(spec && { spec: spec.value }),
    ...(status && { status: { ...splitStatus(status.value).authors, ...ours } }),
  };
}

async function convertPart(
  given: unknown,
  from: Side,
  to: Side,
  recorded?: Loss,
): Promise<{ value: unknown; loss?: Loss }> {
  const converted = await cross(given, from, to);
  const value = recorded ? pruned(merge(converted, recorded), to.schema) : converted;
  // An object must stay readable even if there is no way back.
  const base = await cross(value, to, from).catch(() => undefined);
  return { value, loss: lossBetween(base, given) };
}

/**
 * To see which fields an applier has given up, server-side apply converts fragments of objects. A default that was added
 * to one would count as a field that is still wanted, so a fragment is completed only if the converter fails on it.
 */
async function cross(value: unknown, from: Side, to: Side): Promise<unknown> {
  const run = async (input: unknown): Promise<unknown> => {
    const output = await from.leave(structuredClone(input));
    if (!isRecord(output)) throw new Error('`up` and `down` must return an object');
    return pruned(JSON.parse(JSON.stringify(output)), to.schema);
  };
  const whole = completed(value, from.schema);
  if (!sameJson(whole, value)) return run(value).catch(() => run(whole));
  // What is stored may be invalid, and a refinement may throw on it.
  const parsed = await from.parser?.parseAsync(value).catch(() => undefined);
  return withDefaults(await run(parsed ?? value), to.schema);
}

function splitStatus(status: unknown): { ours: JsonObject; authors?: JsonObject } {
  const entries = Object.entries(isRecord(status) ? status : {});
  const authors = entries.filter(([key]) => !Object.hasOwn(OUR_STATUS, key));
  return {
    ours: Object.fromEntries(entries.filter(([key]) => Object.hasOwn(OUR_STATUS, key))),
    authors: isRecord(status) ? Object.fromEntries(authors) : undefined,
  };
}

export function schemaOf(resource: OwnResource, version: string): Structural {
  const known = schemas.get(resource) ?? new Map<string, Structural>();
  const schema = known.get(version) ?? resourceSchema(inVersion(resource, version));
  schemas.set(resource, known.set(version, schema));
  return schema;
}
