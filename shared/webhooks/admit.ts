// Whether a parent may be stored, and with which spec.
import type { FunctionDefinition, OwnResource } from '../definition/definition.ts';
import { parseWith } from '../definition/parse.ts';
import { PermanentError } from '../definition/permanent-error.ts';
import { convertedVersion } from '../definition/versions.ts';
import { isDeeperThan, isRecord, type JsonObject, MAX_DEPTH, sameJson } from '../kube/json.ts';
import type { KubeObject } from '../kube/objects.ts';
import { merge } from '../kube/three-way-merge.ts';
import { usersAnnotations } from '../reconcile/parent/identity.ts';
import { convert } from './conversion/convert.ts';

export type OwnFunction = FunctionDefinition & { resource: OwnResource };

export const isOwn = (fn: FunctionDefinition): fn is OwnFunction => fn.resource.own;

export interface AdmissionRequest {
  /** Both are in the stored version. */
  object: KubeObject;
  old?: KubeObject;
  /** The version that the user wrote. */
  sentAs?: string;
}

export interface Admitted {
  /** Set if it is to be changed. */
  spec?: unknown;
  warnings?: string[];
}

/** Throws a `PermanentError` to refuse. Any other error is a fault of the function. */
export async function admitChange(fn: OwnFunction, change: AdmissionRequest): Promise<Admitted> {
  const { object, old } = change;
  if (!old || !sameJson(object.spec, old.spec)) return judge(fn, change);
  const dropsFinalizer = old.metadata.finalizers?.some((name) => !object.metadata.finalizers?.includes(name));
  const isRelabelled = !sameJson(marksOf(object), marksOf(old));
  if (old.metadata.deletionTimestamp || dropsFinalizer || !isRelabelled) return {};
  // The spec gets no defaults now, which could restart a workload, and is not refused for what it was already.
  const wasValid = await judge(fn, { ...change, object: old }).catch(() => undefined);
  return wasValid ? { warnings: (await judge(fn, change)).warnings } : {};
}

/** For a parent that was stored with no webhook to see it, and so is judged whether or not it has changed. */
export const admitUnseen = async (fn: FunctionDefinition, change: AdmissionRequest): Promise<Admitted> =>
  isOwn(fn) ? judge(fn, change) : {};

const marksOf = (object: KubeObject): unknown => [object.metadata.labels ?? {}, usersAnnotations(object)];

async function judge(fn: OwnFunction, { object, old, sentAs = '' }: AdmissionRequest): Promise<Admitted> {
  const { resource } = fn;
  if (isDeeperThan(object.spec, MAX_DEPTH))
    throw new PermanentError(`spec is nested more than ${MAX_DEPTH} levels deep.`);
  const sent = convertedVersion(resource, sentAs);
  if (sent) await parseWith(sent.spec, (await convert(resource, object, sentAs)).spec ?? {}, 'spec', 'InvalidSpec');
  const parse = ({ spec }: KubeObject): Promise<unknown> => parseWith(resource.spec, spec ?? {}, 'spec', 'InvalidSpec');
  const parsed = await parse(object);
  const result: unknown = await fn.admit?.({
    parent: presented(object, parsed),
    old: old && presented(old, await parse(old).catch(() => old.spec)),
  });
  const { replacement: spec, warnings } = checkedResult(result, 'spec');
  // Only what `admit` changed is taken, since the rest has been through the schema's transforms.
  const merged = spec ? merge(asJson(spec), { base: asJson(parsed), original: object.spec }) : object.spec;
  return { spec: sameJson(merged, object.spec) ? undefined : merged, warnings };
}

const asJson = (value: unknown): unknown => JSON.parse(JSON.stringify(value));

/** As `reconcile` sees a parent. */
function presented(object: KubeObject, spec: unknown): KubeObject {
  const { managedFields: _bulky, ...metadata } = object.metadata;
  if (metadata.annotations) metadata.annotations = usersAnnotations(object);
  const { stillpoint: _ledger, ...status } = isRecord(object.status) ? object.status : {};
  return structuredClone({ ...object, metadata, spec, status });
}

/** @param field The one that holds what is to be stored instead. */
export function checkedResult(
  given: unknown,
  field: 'spec' | 'object',
): { replacement?: JsonObject; warnings: string[] } {
  const result = given ?? {};
  if (!isRecord(result)) throw new Error(`\`admit\` must return nothing, or an object such as { ${field} }.`);
  const { [field]: replacement, warnings = [], ...rest } = result;
  const [stray] = Object.keys(rest);
  if (stray) throw new Error(`\`admit\` returned \`${stray}\`. It may return ${field}, warnings.`);
  if (replacement !== undefined && !isRecord(replacement))
    throw new Error(`\`admit\` returned ${field === 'spec' ? 'a spec' : 'an `object`'} that is not an object.`);
  if (!Array.isArray(warnings)) throw new Error('`admit` returned warnings that are not a list.');
  // The API server drops a warning that has a control character.
  return { replacement, warnings: warnings.map((warning) => String(warning).replace(/\p{Cc}+/gu, ' ')) };
}
