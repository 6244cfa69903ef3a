// What a conversion would lose travels with the object, in an annotation, until it is converted back.
import { unconvertedAnnotationOf } from '../../definition/names.ts';
import { canonicalJson, isDeeperThan, isRecord, MAX_DEPTH, tryParseJson } from '../../kube/json.ts';
import type { Metadata } from '../../kube/objects.ts';
import type { Loss } from '../../kube/three-way-merge.ts';

export type Losses = { spec?: Loss; status?: Loss };

/** The API server's limit on all the annotations of an object. Past it, one object would fail every list. */
const MOST_BYTES = 256 * 1024;
const TOO_LARGE = 'too large';

export const wasTooLarge = ({ annotations }: Metadata, version: string): boolean =>
  annotations?.[unconvertedAnnotationOf(version)] === TOO_LARGE;

export const describeTooLarge = (version: string, stored: string): string =>
  `The fields that ${version} has and ${stored} lacks are kept in an annotation, and would take the annotations past ` +
  `${MOST_BYTES / 1024} KiB. Make them smaller, or give ${stored} a field for them.`;

export function recordedLosses({ annotations }: Metadata, version: string): Losses {
  const losses = tryParseJson(annotations?.[unconvertedAnnotationOf(version)] ?? '');
  // Anyone who may edit the object may have written it.
  const isSound = isRecord(losses) && Object.values(losses).every(isRecord) && !isDeeperThan(losses, MAX_DEPTH + 2);
  return isSound ? losses : {};
}

/** The metadata after a conversion. */
export function withLosses(metadata: Metadata, losses: Losses, from: string, to: string): Metadata {
  const key = unconvertedAnnotationOf(from);
  const { annotations: before = {}, ...rest } = metadata;
  const { [key]: _stale, [unconvertedAnnotationOf(to)]: _restored, ...annotations } = before;
  // The mark stays, or a mutating webhook's trip through the stored version would hide what it dropped.
  if (wasTooLarge(metadata, to)) annotations[unconvertedAnnotationOf(to)] = TOO_LARGE;
  if (losses.spec || losses.status) {
    const text = canonicalJson(losses);
    const bytes = Buffer.byteLength([...Object.entries(annotations).flat(), key, text].join(''));
    annotations[key] = bytes > MOST_BYTES ? TOO_LARGE : text;
  }
  return Object.keys(annotations).length > 0 ? { ...rest, annotations } : rest;
}
