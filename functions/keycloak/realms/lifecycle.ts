// The life of a realm or a client: claimed by one resource, kept as that says, and deleted with it or not.
import { urlOf } from '../network.ts';
import type { Keycloak } from '../spec.ts';
import { type Admin, NoServer, NotNow, refusal, serverOf, withAdmin } from './admin.ts';
import { differences, merged, type Representation } from './representation.ts';
import type { Context } from './spec.ts';
import { EARLIER, earlierIn, recordFor, undone } from './undo.ts';

/** An attribute with the name of its resource. A uid would not outlast a restore. */
const HOLDER = 'stillpoint.dev/resource';
/** Makes each edit a difference, even that of a password which Keycloak never shows. */
const APPLIED = 'stillpoint.dev/applied';

/** One realm or client in Keycloak. */
export interface Remote<Held extends Representation = Representation> {
  title: string;
  /** For a `create` that sets every field: what those that are not empty would be if it left them out. */
  initial?: Held;
  read(): Promise<Held | undefined>;
  create(desired: Held): Promise<unknown>;
  update(whole: Held): Promise<unknown>;
  delete(live: Held): Promise<unknown>;
}

export const isHeldBy = ({ metadata }: { metadata: { name: string } }, live: Representation): boolean =>
  live.attributes?.[HOLDER] === metadata.name;

function subjectOf(spec: unknown): string {
  const { realm, clientId = '' } = spec as { realm: string; clientId?: string };
  return `${realm.toLowerCase()}/${clientId}`;
}

/** For an effect. A wait for the server or the realm is no error of the function. */
export const whenPossible = <Result>(context: Context, work: (admin: Admin, keycloak: Keycloak) => Promise<Result>) =>
  withAdmin(context, work).catch((error: unknown) => {
    // A backoff would grow during a long start, and the cold server's first timeout would then cost five minutes.
    if (error instanceof NoServer) return { failed: error.message, requeueAfter: '10m' };
    if (error instanceof NotNow) return { failed: error.message };
    throw error;
  });

/** Reads it, and refuses one that this resource has no right to. */
export async function claim<Held extends Representation>(
  { parent, get }: Context,
  remote: Remote<Held>,
): Promise<Held | undefined> {
  const live = await remote.read();
  if (!live || isHeldBy(parent, live)) return live;
  const holder = live.attributes?.[HOLDER];
  const rival = holder ? await get(parent.kind, String(holder)) : undefined;
  // The name may since have gone to a resource for something else.
  if (rival && subjectOf(rival.spec) === subjectOf(parent.spec))
    throw refusal(`${remote.title} belongs to ${parent.kind} ${holder}.`, 'Taken');
  if (!parent.spec.adopt) throw refusal(`${remote.title} exists already. To take it over, set spec.adopt.`, 'Taken');
  return live;
}

interface Target<Held extends Representation> {
  keycloak: Keycloak;
  remote: Remote<Held>;
  live: Held | undefined;
  /** Further attributes for the operator's own use. */
  notes?: Record<string, string>;
}

/**
 * Gives it these fields, and returns what an effect does.
 * @param credentials Further fields, of which no earlier value is kept.
 */
export async function converge<Held extends Representation>(
  { parent, emit }: Context,
  { keycloak, remote, live, notes }: Target<Held>,
  fields: Held,
  credentials?: Partial<Held>,
) {
  const { name, uid, generation } = parent.metadata;
  const earlier = live && isHeldBy(parent, live) ? earlierIn(live) : [];
  const wanted = { ...fields, ...credentials };
  const noted = (attributes: Record<string, string>): Held =>
    merged(wanted, { attributes: { ...notes, [HOLDER]: name, ...attributes } } as Representation) as Held;
  const after = async (write: Promise<unknown>): Promise<Held> => {
    await write;
    const written = await remote.read();
    if (!written) throw new Error(`${remote.title} was deleted as it was written.`);
    return written;
  };
  const { initial } = remote;
  const before = live ?? (await after(remote.create(noted(initial ? { [EARLIER]: recordFor(fields, initial) } : {}))));
  const applied = `${uid}/${generation}`;
  const desired = noted({
    [APPLIED]: applied,
    [EARLIER]: recordFor(fields, before, live ? earlier : earlierIn(before)),
  });
  const isCurrent = differences(desired, before).length === 0;
  const current = isCurrent ? before : await after(remote.update(merged(undone(before, fields, earlier), desired)));

  const ignored = differences(desired, current);
  const repaired = differences(wanted, before).filter((path) => !ignored.includes(path));
  if (repaired.length > 0 && before.attributes?.[APPLIED] === applied)
    emit({ type: 'Warning', reason: 'Repaired', message: `${remote.title} differed in ${repaired.join(', ')}.` });
  const issuer = `${urlOf(keycloak).replace(/\/$/, '')}/realms/${parent.spec.realm}`;
  // Keycloak tells nobody of a change.
  return { status: { id: current.id, issuer, ignored }, requeueAfter: '10m' };
}

export function report({ parent }: Pick<Context, 'parent'>): { children: []; stalled?: string } {
  const ignored = parent.status?.ignored?.join(', ');
  return { children: [], stalled: ignored ? `Keycloak did not keep these settings: ${ignored}.` : undefined };
}

/** Deletes it if it is this resource's, and is to go. That waits for a server that is down, but not for one that is gone. */
export async function release<Held extends Representation>(
  context: Context,
  remoteAt: (admin: Admin) => Remote<Held>,
  isToGo: (live: Held) => boolean,
) {
  const { parent, emit } = context;
  if (parent.spec.deletionPolicy === 'Retain') return undefined;
  try {
    await withAdmin(context, async (admin) => {
      const remote = remoteAt(admin);
      const live = await remote.read();
      if (live && isHeldBy(parent, live) && isToGo(live)) await remote.delete(live);
    });
    return undefined;
  } catch (error) {
    const { message } = error as Error;
    if (parent.status?.id && (await serverOf(context)))
      return { requeueAfter: '1m', message: `${message} To go without it, set spec.deletionPolicy to Retain.` };
    emit({ type: 'Warning', reason: 'LeftBehind', message: `Nothing was deleted in Keycloak. ${message}` });
    return undefined;
  }
}
