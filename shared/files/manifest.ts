import { hash } from 'node:crypto';
import { didYouMean } from '../definition/spelling.ts';
import { UsageError } from '../kube/errors.ts';
import { isRecord, type JsonObject } from '../kube/json.ts';
import type { KubeObject } from '../kube/objects.ts';

/** One object from a user's file. */
export interface Manifest {
  /** Without the metadata that a server sets, so that the output of `kubectl get` can be applied anywhere. */
  object: KubeObject;
  /** Its file and line, for messages. */
  source: string;
}

const USER_METADATA = ['name', 'generateName', 'namespace', 'labels', 'annotations', 'finalizers', 'ownerReferences'];
const SERVER_METADATA = [
  'uid',
  'resourceVersion',
  'generation',
  'creationTimestamp',
  'deletionTimestamp',
  'deletionGracePeriodSeconds',
  'managedFields',
  'selfLink',
];

/** The objects in one document: none if it is empty, and many if it is a List. */
export function toManifests(document: unknown, source: string): Manifest[] {
  if (document === null) return [];
  if (!isRecord(document)) {
    const advice = Array.isArray(document)
      ? ' Separate objects with --- lines, or put them in the items of a List.'
      : '';
    throw new UsageError(`${source}: this is not a Kubernetes object, with apiVersion, kind and metadata.${advice}`);
  }
  const kind = requiredText(document, 'kind', source);
  if (kind.endsWith('List') && (Array.isArray(document.items) || document.items === null)) {
    // The API's own lists leave the type out of their items.
    const type = kind === 'List' ? {} : { apiVersion: document.apiVersion, kind: kind.slice(0, -'List'.length) };
    const items: unknown[] = document.items ?? [];
    return items.flatMap((item, index) =>
      toManifests(isRecord(item) ? { ...type, ...item } : item, `${source} items[${index}]`),
    );
  }
  const apiVersion = requiredText(document, 'apiVersion', source);
  return [{ object: { ...document, apiVersion, kind, metadata: userMetadata(document, source) }, source }];
}

function requiredText(object: JsonObject, key: string, source: string, field = key): string {
  const value = object[key];
  if (typeof value === 'string' && value !== '') return value;
  if (value !== '' && value !== undefined && value !== null) throw notText(source, field);
  throw missing(object, key, source, field);
}

function missing(object: JsonObject, key: string, source: string, field = key): UsageError {
  const misspelt = Object.keys(object).find((other) => other !== key && didYouMean(other, [key]));
  return new UsageError(`${source}: ${field} is missing.${misspelt ? ` Is ${misspelt} a misspelling of it?` : ''}`);
}

const notText = (source: string, field: string): UsageError =>
  new UsageError(`${source}: ${field} must be text. Put it in quotes.`);

/** As long as the API server's, but the same each time that the file is read. */
const suffixFor = (source: string): string => hash('sha256', source).slice(0, 5);

function userMetadata(document: JsonObject, source: string): KubeObject['metadata'] {
  const { metadata } = document;
  if (!isRecord(metadata)) throw missing(document, 'metadata', source, 'metadata.name');
  const entries = Object.entries(metadata).filter(([key]) => !SERVER_METADATA.includes(key));
  for (const [key, value] of entries) {
    const field = `metadata.${key}`;
    if (!USER_METADATA.includes(key))
      throw new UsageError(`${source}: ${field} is unknown.${didYouMean(key, USER_METADATA)}`);
    if (value === null) continue;
    if (key === 'namespace' && typeof value !== 'string') throw notText(source, field);
    if (key !== 'labels' && key !== 'annotations') continue;
    if (!isRecord(value)) throw new UsageError(`${source}: ${field} must be a map, of lines such as "key: value".`);
    const [wrong] = Object.entries(value).find(([, text]) => text !== null && typeof text !== 'string') ?? [];
    if (wrong !== undefined) throw notText(source, `${field}.${wrong}`);
  }
  const name =
    metadata.generateName && !metadata.name
      ? requiredText(metadata, 'generateName', source, 'metadata.generateName') + suffixFor(source)
      : requiredText(metadata, 'name', source, 'metadata.name');
  return { ...Object.fromEntries(entries.filter(([, value]) => value !== null && value !== '')), name };
}
