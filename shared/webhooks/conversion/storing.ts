// Why a write in an old version must be refused. A conversion cannot do that, since it does not know a write from a read.
import type { OwnResource } from '../../definition/definition.ts';
import { sameJson } from '../../kube/json.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { convert, schemaOf, versionOf } from './convert.ts';
import { changedImmutables } from './immutable.ts';
import { describeTooLarge, wasTooLarge } from './unconverted.ts';

export async function problemsOfStoring(resource: OwnResource, sent: KubeObject, old?: KubeObject): Promise<string[]> {
  // Nothing may keep a finalizer from being removed.
  if (old?.metadata.deletionTimestamp && sameJson(sent.spec, old.spec)) return [];
  const version = versionOf(sent);
  const isMarked = (object?: KubeObject): boolean => !!object && wasTooLarge(object.metadata, version);
  const stored = await convert(resource, sent, resource.version);
  if (isMarked(stored) || (isMarked(sent) && !isMarked(old))) return [describeTooLarge(version, resource.version)];
  const before = old && (await convert(resource, old, resource.version));
  return changedImmutables(stored, before, schemaOf(resource, resource.version));
}
