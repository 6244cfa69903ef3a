// Which image runs. A newer Keycloak migrates its database for good, so only `spec.image` may bring one.
import { type Child, type Live, PermanentError } from 'stillpoint';
import { labelsOf, recordName } from './names.ts';
import type { Keycloak } from './spec.ts';
import { serverIn } from './workload.ts';

/** For new servers only. */
export const DEFAULT_IMAGE = 'quay.io/keycloak/keycloak:26.7.3';

export interface Traces {
  set: Live<'StatefulSet'> | undefined;
  record: Live<'ConfigMap'> | undefined;
  /** An earlier resource of this name has left its accounts, and so perhaps a database. */
  hasPredecessor: boolean;
}

export function imageFor({ spec, status }: Keycloak, { set, record, hasPredecessor }: Traces): string {
  const known = spec.image ?? status?.image ?? serverIn(set?.spec?.template.spec)?.image ?? record?.data?.image;
  if (known || !hasPredecessor) return known ?? DEFAULT_IMAGE;
  throw new PermanentError(
    'An earlier Keycloak of this name has left its Secrets, but not which image it ran, and a newer one would migrate ' +
      `its database for good. Set spec.image to that image, or for an empty database to ${DEFAULT_IMAGE}.`,
    { reason: 'UnknownImage' },
  );
}

/** It outlives the resource, as the database does. */
export const imageRecord = (keycloak: Keycloak, image: string): Child<'ConfigMap'> => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: recordName(keycloak), labels: labelsOf(keycloak) },
  data: { image },
  stillpoint: { retain: true },
});
