// The faults of `versions`. What a version cannot express is kept by the framework, which would hide a converter that
// changes a value, so the converters are tried alone too.
import { differences } from '../apply/diff.ts';
import type { OwnResource } from '../definition/definition.ts';
import { unconvertedAnnotationOf } from '../definition/names.ts';
import { parseWith } from '../definition/parse.ts';
import { inVersion } from '../definition/versions.ts';
import { messageOf } from '../kube/errors.ts';
import { formatPath } from '../kube/json.ts';
import type { KubeObject, LiveObject } from '../kube/objects.ts';
import { convert, versionOf } from '../webhooks/conversion/convert.ts';
import type { Subject } from './faults.ts';
import { withCurrent } from './with-current.ts';

export async function roundTripFaults({ fn: { resource }, ref, client }: Subject): Promise<string[]> {
  if (!resource.own) return [];
  const faults: string[] = [];
  for (const version of Object.keys(resource.versions)) {
    const found = await withCurrent(client, ref, async (stored) => {
      const old = (await convert(resource, stored, version)) as LiveObject;
      await parseWith(inVersion(resource, version).spec, old.spec, 'spec', 'InvalidSpec');
      const written = await convert(resource, await client.replace(old, { dryRun: true }), versionOf(stored));
      return [...changedFields(stored, written), ...(await misconverted(resource, old))];
    }).then(
      (fields) => (fields.length > 0 ? `${[...new Set(fields)].join(', ')} would change` : undefined),
      (error: unknown) => messageOf(error).replace(/\.$/, ''),
    );
    if (found) faults.push(`No round trip through ${version}: ${found}.`);
  }
  return faults;
}

/** An old version may lose a field of the stored one. But what it does show must come back from `up` and `down`. */
async function misconverted(resource: OwnResource, old: KubeObject): Promise<string[]> {
  const bare = (object: KubeObject, version: string): KubeObject => {
    const { [unconvertedAnnotationOf(version)]: _, ...annotations } = object.metadata.annotations ?? {};
    return { ...object, metadata: { ...object.metadata, annotations } };
  };
  const there = (object: KubeObject, version: string): Promise<KubeObject> =>
    convert(resource, bare(object, version), version);
  const shown = await there(await there(old, resource.version), versionOf(old));
  return changedFields(old, shown);
}

const partsOf = ({ spec, status }: KubeObject): object => ({ spec, status });

const changedFields = (before: KubeObject, after: KubeObject): string[] =>
  differences(partsOf(before), partsOf(after)).map(({ path }) => formatPath(path));
