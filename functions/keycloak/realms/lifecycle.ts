// The life of a realm or a client: claimed by one resource, kept as that says, and deleted with it or not.
import { PermanentError } from 'stillpoint';
import { urlOf } from '../network.ts';
import type { Keycloak } from '../spec.ts';
import { type Admin, serverOf, withAdmin } from './admin.ts';
import { differences, merged, type Representation } from './representation.ts';
import type { Context } from './spec.ts';

/** An attribute with the name of its resource. A uid would not outlast a restore. */
const HOLDER = 'stillpoint.dev/resource';
/** Makes each edit a difference, even that of a password which Keycloak never shows. */
const APPLIED = 'stillpoint.dev/applied';

const PATIENCE_MS = 60 * 60_000;

/** One realm or client in Keycloak. */
export interface Remote<Held extends Representation = Representation> {
  title: string;
  read(): Promise<Held | undefined>;
  create(desired: Held): Promise<unknown>;
  update(whole: Held): Promise<unknown>;
  delete(live: Held): Promise<unknown>;
}

function subjectOf(spec: unknown): string {
  const { realm, clientId = '' } = spec as { realm: string; clientId?: string };
  return `${realm.toLowerCase()}/${clientId}`;
}

/** Reads it, and refuses one that this resource has no right to. */
export async function claim<Held extends Representation>(
  { parent, get }: Context,
  remote: Remote<Held>,
): Promise<Held | undefined> {
  const live = await remote.read();
  const holder = live?.attributes?.[HOLDER];
  if (!live || holder === parent.metadata.name) return live;
  const rival = holder ? await get(parent.kind, String(holder)) : undefined;
  // The name may since have gone to a resource for something else.
  if (rival && subjectOf(rival.spec) === subjectOf(parent.spec))
    throw new PermanentError(`${remote.title} belongs to ${parent.kind} ${holder}.`, { reason: 'Taken' });
  if (!parent.spec.adopt)
    throw new PermanentError(`${remote.title} exists already. To take it over, set spec.adopt.`, { reason: 'Taken' });
  return live;
}

/** Gives it these fields, and returns what an effect does. */
export async function converge<Held extends Representation>(
  { parent, emit }: Context,
  { keycloak, remote, live }: { keycloak: Keycloak; remote: Remote<Held>; live: Held | undefined },
  fields: Held,
) {
  const { name, uid, generation } = parent.metadata;
  const held = { ...fields, attributes: { ...fields.attributes, [HOLDER]: name } };
  const desired = { ...held, attributes: { ...held.attributes, [APPLIED]: `${uid}/${generation}` } };
  const after = async (write: Promise<unknown>): Promise<Held> => {
    await write;
    const written = await remote.read();
    if (!written) throw new Error(`${remote.title} was deleted as it was written.`);
    return written;
  };
  const before = live ?? (await after(remote.create(held)));
  const differing = differences(desired, before);
  const current = differing.length > 0 ? await after(remote.update(merged(before, desired))) : before;

  const ignored = differences(desired, current);
  const repaired = differing.filter((path) => !ignored.includes(path));
  if (repaired.length > 0 && before.attributes?.[APPLIED] === desired.attributes[APPLIED])
    emit({ type: 'Warning', reason: 'Repaired', message: `${remote.title} differed in ${repaired.join(', ')}.` });
  const issuer = `${urlOf(keycloak).replace(/\/$/, '')}/realms/${parent.spec.realm}`;
  // Keycloak tells nobody of a change.
  return { status: { id: current.id, issuer, ignored }, requeueAfter: '10m' };
}

export function report({ parent }: Pick<Context, 'parent'>): { children: []; stalled?: string } {
  const ignored = parent.status?.ignored?.join(', ');
  return { children: [], stalled: ignored ? `Keycloak did not keep these settings: ${ignored}.` : undefined };
}

/** Deletes it if the policy says so and it is this resource's. A server that is gone, or stays away, holds nothing up. */
export async function release<Held extends Representation>(context: Context, remoteAt: (admin: Admin) => Remote<Held>) {
  const { parent, now, emit } = context;
  if (parent.spec.deletionPolicy !== 'Delete') return undefined;
  try {
    await withAdmin(context, async (admin) => {
      const remote = remoteAt(admin);
      const live = await remote.read();
      if (live?.attributes?.[HOLDER] === parent.metadata.name) await remote.delete(live);
    });
    return undefined;
  } catch (error) {
    const { message } = error as Error;
    const deadline = new Date(Date.parse(parent.metadata.deletionTimestamp ?? '') + PATIENCE_MS);
    if (parent.status?.id && now < deadline && (await serverOf(context)))
      return { requeueAfter: '1m', message: `${message} To go without it, set spec.deletionPolicy to Retain.` };
    emit({ type: 'Warning', reason: 'LeftBehind', message: `Nothing was deleted in Keycloak. ${message}` });
    return undefined;
  }
}
