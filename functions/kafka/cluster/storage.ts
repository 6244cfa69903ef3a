// A StatefulSet's claim template is immutable, so it keeps its first size and the claims are grown one by one.
import type { Live, Patch } from 'stillpoint';
import { DATA, type Role } from '../model/names.ts';
import { hasRole, type Observed } from '../model/observe.ts';
import { amountOf } from '../model/quantity.ts';

export const templateSize = (set: Live<'StatefulSet'> | undefined): string | undefined =>
  set?.spec?.volumeClaimTemplates?.find(({ metadata }) => metadata?.name === DATA)?.spec?.resources?.requests?.storage;

/** The API server lets only a bound claim grow. Its binding wakes the function. */
export const grownClaims = ({ claims }: Observed, role: Role, size: string): Patch<'PersistentVolumeClaim'>[] =>
  claims
    .filter((claim) => hasRole(claim, role) && claim.status?.phase === 'Bound' && !claim.metadata.deletionTimestamp)
    .filter(({ spec }) => amountOf(spec?.resources?.requests?.storage ?? 0) < amountOf(size))
    .map(({ metadata: { name } }) => ({
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata: { name },
      spec: { resources: { requests: { storage: size } } },
      stillpoint: { patch: true, retain: true },
    }));

/** The claim of this pod and the time, if its volume has grown and its file system has yet to. */
export function pendingResize({ claims }: Observed, pod: string): { claim: string; since: number } | undefined {
  const claim = claims.find(({ metadata }) => metadata.name === `${DATA}-${pod}`);
  const pending = claim?.status?.conditions?.find(
    ({ type, status }) => type === 'FileSystemResizePending' && status === 'True',
  );
  return claim && pending && { claim: claim.metadata.name, since: Date.parse(pending.lastTransitionTime ?? '') };
}
