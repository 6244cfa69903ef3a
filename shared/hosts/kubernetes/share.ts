// Which replica a parent belongs to. It is rendezvous hashing, so a replica that comes or goes moves only its own share.

/** FNV-1a, and then MurmurHash3's last step, since pods' names differ only in a few letters. */
function scoreOf(replica: string, parent: string): number {
  const text = `${replica} ${parent}`;
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return hash ^ (hash >>> 16);
}

/** At a tie both take the parent, which is safe. */
export function isInShare(parent: string, self: string, others: ReadonlySet<string>): boolean {
  const own = scoreOf(self, parent);
  for (const other of others) if (scoreOf(other, parent) > own) return false;
  return true;
}
