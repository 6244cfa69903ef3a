// The versions in which a function's own kind is served.
import type { ConvertedVersion, FunctionDefinition, OwnResource } from './definition.ts';

export const servedVersions = ({ version, alsoServed, versions }: OwnResource): string[] => [
  version,
  ...alsoServed,
  ...Object.keys(versions),
];

/** Undefined for a version that has the stored one's schema. */
export const convertedVersion = ({ versions }: OwnResource, version: string): ConvertedVersion | undefined =>
  Object.hasOwn(versions, version) ? versions[version] : undefined;

/** The kind with the schemas of one of its versions. */
export function inVersion(resource: OwnResource, version: string): OwnResource {
  const converted = convertedVersion(resource, version);
  if (!converted) return resource;
  return { ...resource, spec: converted.spec, status: converted.status?.schema ?? resource.status, rules: [] };
}

export const isConverted = ({ resource }: FunctionDefinition): boolean =>
  resource.own && Object.keys(resource.versions).length > 0;

export const hasWebhooks = (fn: FunctionDefinition): boolean => !!fn.admit || isConverted(fn);
