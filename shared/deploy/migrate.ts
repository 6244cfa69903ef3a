// Rewrites a kind's objects in its stored version, after which the other versions can be dropped.
import { inPresentVersion } from '../apply/old-managed-fields.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasCode, KubeError, UsageError } from '../kube/errors.ts';
import { recordsAt, sameJson, valueAt } from '../kube/json.ts';
import {
  describe,
  type KubeObject,
  type LiveObject,
  type ManagedFieldsEntry,
  type ObjectRef,
  refOf,
  type TypeRef,
} from '../kube/objects.ts';
import { inParallel } from '../kube/parallel.ts';
import { versionOf } from '../webhooks/conversion/convert.ts';

const ATTEMPTS = 5;
const MOST_NAMED = 10;

export interface Migration {
  objects: number;
  /** Those that have left `status.storedVersions`. */
  trimmed: string[];
  /** Those of `converted` in which some spec was last applied. */
  stillApplied: string[];
}

interface MigrateOptions {
  dryRun?: boolean;
  /** The versions that will go on being converted. */
  converted?: readonly string[];
}

export const storedVersionsOf = (crd: KubeObject): string[] =>
  (valueAt(crd, ['status', 'storedVersions']) ?? []) as string[];

export const storageVersionOf = (crd: KubeObject): string =>
  String(recordsAt(crd, ['spec', 'versions']).find(({ storage }) => storage)?.name);

export async function migrate(
  client: KubeClient,
  crd: LiveObject,
  { dryRun, converted = [] }: MigrateOptions = {},
): Promise<Migration> {
  const version = storageVersionOf(crd);
  const type: TypeRef = {
    apiVersion: `${valueAt(crd, ['spec', 'group'])}/${version}`,
    kind: String(valueAt(crd, ['spec', 'names', 'kind'])),
  };
  // Read to the end first, since the token for the next page could expire during the writes.
  const refs: ObjectRef[] = [];
  for await (const page of client.pages(type, { metadataOnly: true })) refs.push(...page.map(refOf));
  const outcomes = await inParallel(refs, (ref) =>
    rewrite(client, ref, { dryRun, converted }).then(
      (appliedAs) => ({ appliedAs, refusals: [] }),
      (error: unknown) => {
        if (!(error instanceof KubeError) || error.transient) throw error;
        return { appliedAs: [], refusals: [`${describe(ref)}: ${error.message}`] };
      },
    ),
  );
  const refused = outcomes.flatMap(({ refusals }) => refusals);
  if (refused.length > 0) {
    const heading = `${refused.length} of ${refs.length} could not be stored as ${version}. Mend them, and run this again.`;
    throw new UsageError([heading, ...refused.slice(0, MOST_NAMED)].join('\n  '));
  }
  const current = await client.get(refOf(crd));
  if (!current || storageVersionOf(current) !== version || !sameJson(storedVersionsOf(current), storedVersionsOf(crd)))
    throw new UsageError(`The versions of ${crd.metadata.name} changed meanwhile. Run this again.`);
  const trimmed = storedVersionsOf(current).filter((name) => name !== version);
  const trim = { op: 'replace', path: '/status/storedVersions', value: [version] } as const;
  if (trimmed.length > 0) await client.patchUnchanged(current, [trim], { subresource: 'status', dryRun });
  const stillApplied = [...new Set(outcomes.flatMap(({ appliedAs }) => appliedAs))];
  return { objects: refs.length, trimmed, stillApplied };
}

/**
 * Any write stores the object anew. Its managers must change version too, or server-side apply fails on it once theirs
 * has gone (kubernetes/kubernetes#111937). That costs an applier the fields that were renamed, which its next apply could
 * not remove, so it keeps its version for as long as that is converted. Returns the versions so kept.
 */
async function rewrite(client: KubeClient, ref: ObjectRef, { dryRun, converted }: MigrateOptions): Promise<string[]> {
  const stays = (entry: ManagedFieldsEntry): boolean =>
    entry.operation === 'Apply' && !!entry.fieldsV1?.['f:spec'] && !!converted?.includes(versionOf(entry));
  for (let attempt = 1; ; attempt++) {
    const live = await client.get(ref);
    if (!live) return [];
    const { managedFields: entries = [] } = live.metadata;
    const [kept, moved] = [entries.filter(stays), entries.filter((entry) => !stays(entry))];
    const value = [...kept, ...inPresentVersion({ ...live, metadata: { ...live.metadata, managedFields: moved } })];
    const operations = value.length > 0 ? [{ op: 'add', path: '/metadata/managedFields', value } as const] : [];
    try {
      await client.patchUnchanged(live, operations, { dryRun });
      return kept.map(versionOf);
    } catch (error) {
      if (!(hasCode(error, 409) || hasCode(error, 404)) || attempt === ATTEMPTS) throw error;
    }
  }
}
