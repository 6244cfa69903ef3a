// The annotation of a pod template that changes when what its pods mount does, or a Secret among that is made anew.
import { scryptSync } from 'node:crypto';
import { digest, receiptFor, sameDesire } from '../../apply/digest.ts';
import { podTemplatePath } from '../../apply/pod-template.ts';
import { MOUNTS_ANNOTATION } from '../../definition/names.ts';
import { withValueAt } from '../../kube/json.ts';
import type { Observed } from '../observe/observe.ts';
import { nameOf, parentId } from '../parent/identity.ts';
import type { DesiredChild, Mounted } from '../render/desired.ts';

const SALTED = 's.';

/**
 * Whoever can read the workload sees the stamp. So it is salted with the uids of the Secrets, which that reader cannot
 * see, and a workload waits for a Secret that is about to be created beside it.
 */
export function withMountsStamp(observed: Observed, child: DesiredChild): DesiredChild {
  if (!child.mounts) return child;
  const mounts = child.mounts.map((mount) => ({ ...mount, uid: mount.uid ?? observed.children.get(mount.key)?.uid }));
  const awaited = mounts.filter(({ isSecret, isImminent, uid }) => isSecret && isImminent && !uid);
  const [live, entry] = [observed.children.get(child.key), observed.inventory.get(child.key)];
  const parent = parentId(nameOf(observed.parent));
  const stamp = stampOf(parent, mounts, live?.mountsStamp ?? (live && entry?.unstamped));
  const path = [...(podTemplatePath(child.ref) ?? []), 'metadata', 'annotations', MOUNTS_ANNOTATION];
  const object = withValueAt(child.object, path, stamp);
  const stamped = { ...child, object, after: [...child.after, ...awaited.map(({ key }) => key)] };
  // A stamp that someone has removed is put back.
  if (!live?.functionName || live.mountsStamp || (!entry?.held && sameDesire(receiptFor(object, live), entry?.receipt)))
    return stamped;
  // Turning the option on restarts nothing: the first stamp comes with the first change.
  const asLive = mounts.map((mount) => ({ ...mount, content: mount.liveContent ?? mount.content }));
  const unstamped = entry?.unstamped ?? stampOf(parent, asLive, undefined);
  return { ...(stamp === unstamped ? child : stamped), unstamped };
}

function stampOf(parent: string, mounts: readonly Mounted[], current: string | undefined): string {
  // New pods could not start without it, so the running ones are left alone.
  if (current && mounts.some(({ isLacking }) => isLacking)) return current;
  const content = digest([...new Set(mounts.map((mount) => mount.content))].sort(), parent);
  if (!mounts.some(({ isSecret }) => isSecret)) return content;
  // Until the content changes, a stamp of the earlier format stays, since a new one would restart the pods.
  if (current && !current.startsWith(SALTED) && current === stretched(content, parent)) return current;
  const salted = mounts.map(({ isSecret, key, uid, content }) =>
    isSecret ? digest(uid ? content : key, uid) : content,
  );
  return SALTED + digest([...new Set(salted)].sort(), parent);
}

const MAX_REMEMBERED = 20_000;
const stretchedDigests = new Map<string, string>();

/** The stamp of formats 1 and 2. */
function stretched(content: string, salt: string): string {
  if (stretchedDigests.size >= MAX_REMEMBERED) stretchedDigests.clear();
  const stamp = stretchedDigests.get(content) ?? scryptSync(content, salt, 9, { N: 2048 }).toString('base64url');
  stretchedDigests.set(content, stamp);
  return stamp;
}
