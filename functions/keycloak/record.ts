// What a server keeps where its spec says nothing. The record outlives the resource, as the database does.
import { type Child, type Live, PermanentError } from 'stillpoint';
import { saysNothingOfItsHost } from './hostname.ts';
import { labelsOf, recordName } from './names.ts';
import { optionsIn } from './options.ts';
import type { Keycloak } from './spec.ts';
import { serverIn } from './workload.ts';

/** For new servers only. */
export const DEFAULT_IMAGE = 'quay.io/keycloak/keycloak:26.7.3';

export interface Kept {
  /** A newer Keycloak migrates its database for good, so only `spec.image` may bring one. */
  image: string;
  /** Releases up to 0.2.0 gave no hostname. Its users may come by any name, and a guess would lock them all out. */
  keepsAnyHost: boolean;
}

export interface Traces {
  set: Live<'StatefulSet'> | undefined;
  record: Live<'ConfigMap'> | undefined;
  /** An earlier resource of this name has left its accounts, and so perhaps a database. */
  hasPredecessor: boolean;
}

export function keptBy(keycloak: Keycloak, { set, record, hasPredecessor }: Traces): Kept {
  const running = serverIn(set?.spec?.template.spec);
  const image = keycloak.spec.image ?? keycloak.status?.image ?? running?.image ?? record?.data?.image;
  if (!image && hasPredecessor)
    throw new PermanentError(
      'An earlier Keycloak of this name has left its Secrets, but not which image it ran, and a newer one would migrate ' +
        `its database for good. Set spec.image to that image, or for an empty database to ${DEFAULT_IMAGE}.`,
      { reason: 'UnknownImage' },
    );
  const tookAnyHost = record ? record.data?.hostname === 'any' : !!running && !optionsIn(running.env).has('hostname');
  return { image: image ?? DEFAULT_IMAGE, keepsAnyHost: tookAnyHost && saysNothingOfItsHost(keycloak) };
}

export const recordOf = (keycloak: Keycloak, { image, keepsAnyHost }: Kept): Child<'ConfigMap'> => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: recordName(keycloak), labels: labelsOf(keycloak) },
  data: { image, ...(keepsAnyHost && { hostname: 'any' }) },
  stillpoint: { retain: true },
});
