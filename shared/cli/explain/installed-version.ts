// A plan may be for a release that brings a new version, which the cluster does not serve yet.
import type { FunctionDefinition } from '../../definition/definition.ts';
import { servedVersions } from '../../definition/versions.ts';
import type { KubeClient } from '../../kube/client.ts';
import { UsageError, unlessKindIsMissing } from '../../kube/errors.ts';
import { describe, type KubeObject, refOf, type TypeRef } from '../../kube/objects.ts';
import { convert } from '../../webhooks/conversion/convert.ts';
import { describeTooLarge, wasTooLarge } from '../../webhooks/conversion/unconverted.ts';

export interface InstalledVersion {
  type: TypeRef;
  /** To the version that the function sees. */
  up<Given extends KubeObject>(object: Given): Promise<Given>;
  down<Given extends KubeObject>(object: Given): Promise<Given>;
}

export async function installedVersion(
  client: KubeClient,
  { resource }: FunctionDefinition,
): Promise<InstalledVersion> {
  if (resource.own) {
    for (const version of servedVersions(resource)) {
      const type = { apiVersion: `${resource.group}/${version}`, kind: resource.kind };
      if (!(await client.resolve(type).catch(unlessKindIsMissing))) continue;
      if (version === resource.version) break;
      console.error(
        `${resource.kind} would be stored as ${resource.version}. Each is read as ${version}, and converted here.`,
      );
      const to =
        (name: string) =>
        async <Given extends KubeObject>(object: Given): Promise<Given> => {
          const converted = await convert(resource, object, name);
          if (name === resource.version && wasTooLarge(converted.metadata, version))
            throw new UsageError(`${describe(refOf(object))} would lose data. ${describeTooLarge(version, name)}`);
          return converted as Given;
        };
      return { type, up: to(resource.version), down: to(version) };
    }
  }
  return { type: resource, up: async (object) => object, down: async (object) => object };
}
