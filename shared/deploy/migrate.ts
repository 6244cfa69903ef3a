// Rewrites a kind's objects in its stored version, after which the other versions can be dropped.
import type { KubeClient } from '../kube/client.ts';
import { hasCode, KubeError, UsageError } from '../kube/errors.ts';
import { recordsAt, sameJson, valueAt } from '../kube/json.ts';
import { describe, type KubeObject, type LiveObject, type ObjectRef, refOf, type TypeRef } from '../kube/objects.ts';
import { inParallel } from '../kube/parallel.ts';

const ATTEMPTS = 5;
const MOST_NAMED = 10;

export interface Migration {
  objects: number;
  /** Those that have left `status.storedVersions`. */
  trimmed: string[];
}

export const storedVersionsOf = (crd: KubeObject): string[] =>
  (valueAt(crd, ['status', 'storedVersions']) ?? []) as string[];

export const storageVersionOf = (crd: KubeObject): string =>
  String(recordsAt(crd, ['spec', 'versions']).find(({ storage }) => storage)?.name);

export async function migrate(
  client: KubeClient,
  crd: LiveObject,
  { dryRun }: { dryRun?: boolean } = {},
): Promise<Migration> {
  const version = storageVersionOf(crd);
  const type: TypeRef = {
    apiVersion: `${valueAt(crd, ['spec', 'group'])}/${version}`,
    kind: String(valueAt(crd, ['spec', 'names', 'kind'])),
  };
  // Read to the end first, since the token for the next page could expire during the writes.
  const refs: ObjectRef[] = [];
  for await (const page of client.pages(type, { metadataOnly: true })) refs.push(...page.map(refOf));
  const refusals = await inParallel(refs, (ref) =>
    rewrite(client, ref, dryRun).then(
      () => [],
      (error: unknown) => {
        if (error instanceof KubeError && !error.transient) return [`${describe(ref)}: ${error.message}`];
        throw error;
      },
    ),
  );
  const refused = refusals.flat();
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
  return { objects: refs.length, trimmed };
}

/**
 * Any write stores the object anew. Its managers must change version too, or server-side apply fails on it once theirs
 * has gone (kubernetes/kubernetes#111937).
 */
async function rewrite(client: KubeClient, ref: ObjectRef, dryRun?: boolean): Promise<void> {
  for (let attempt = 1; ; attempt++) {
    const live = await client.get(ref);
    if (!live) return;
    const value = live.metadata.managedFields?.map((entry) => ({ ...entry, apiVersion: ref.apiVersion }));
    const operations = value ? [{ op: 'add', path: '/metadata/managedFields', value } as const] : [];
    try {
      return void (await client.patchUnchanged(live, operations, { dryRun }));
    } catch (error) {
      if (!hasCode(error, 409) || attempt === ATTEMPTS) throw error;
    }
  }
}
