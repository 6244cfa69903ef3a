// The annotation of a pod template that changes when what its pods mount does, or a Secret among that is made anew.
import { scryptSync } from 'node:crypto';
import { digest } from '../../apply/digest.ts';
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
  const stamp = stampOf(parentId(nameOf(observed.parent)), mounts, observed.children.get(child.key)?.mountsStamp);
  const path = [...(podTemplatePath(child.ref) ?? []), 'metadata', 'annotations', MOUNTS_ANNOTATION];
  const object = withValueAt(child.object, path, stamp);
  return { ...child, object, after: [...child.after, ...awaited.map(({ key }) => key)] };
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
