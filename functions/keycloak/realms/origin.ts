// Whether the operator made a client or took it over. That decides what a field which the resource leaves out means.
import { refusal } from './admin.ts';
import type { Client, ClientSpec } from './client-spec.ts';
import { isHeldBy } from './lifecycle.ts';

/** An attribute in Keycloak, where it outlasts a restore and the resource. */
export const ORIGIN = 'stillpoint.dev/origin';

/**
 * Release 0.2.0 noted no origin, and had the API server store `deletionPolicy: Delete` in every resource. A client that
 * it may have adopted is `unknown` for as long as its resource says so, since nobody may have asked for that.
 */
export type Origin = 'created' | 'adopted' | 'unknown';

interface Resource {
  metadata: { name: string };
  spec: ClientSpec;
}

export function originOf(parent: Resource, live: Client | undefined): Origin {
  if (!live) return 'created';
  if (!isHeldBy(parent, live)) return 'adopted';
  const noted = live.attributes?.[ORIGIN] ?? (parent.spec.adopt ? 'unknown' : 'created');
  if (noted === 'created') return 'created';
  return noted === 'unknown' && parent.spec.deletionPolicy === 'Delete' ? 'unknown' : 'adopted';
}

export const goesWithResource = ({ deletionPolicy }: ClientSpec, origin: Origin): boolean =>
  ({ created: deletionPolicy !== 'Retain', adopted: deletionPolicy === 'Delete', unknown: false })[origin];

/** A resource from 0.2.0 has all of these fields, whatever its author wrote, and must not take a client over on their word. */
export function refuseStoredDefaults(spec: ClientSpec, live: Client): void {
  const isClearing = (given?: string[], held?: string[]) => given && given.length === 0 && !!held?.length;
  const harms = {
    public: spec.public === false && live.publicClient,
    serviceAccount: spec.serviceAccount === false && live.serviceAccountsEnabled,
    redirectUris: isClearing(spec.redirectUris, live.redirectUris),
    webOrigins: isClearing(spec.webOrigins, live.webOrigins),
    deletionPolicy: spec.deletionPolicy === 'Delete',
  };
  const doubtful = Object.entries(harms).flatMap(([field, isHarmful]) => (isHarmful ? `spec.${field}` : []));
  if (doubtful.length === 0 || Object.keys(harms).some((field) => !(field in spec))) return;
  throw refusal(
    `Taking the client over could undo or delete it, by what may be stored defaults: ${doubtful.join(', ')}. ` +
      'Remove those fields. If you mean them, set them again once the resource is ready.',
    'Taken',
  );
}
