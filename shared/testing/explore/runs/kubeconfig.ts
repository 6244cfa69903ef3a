// A hook may run kubectl or helm, or load the default kubeconfig. That must never reach the user's own cluster.

/** Explorations in one process may overlap, and end in any order. */
const inUse = new Set<string>();
let usersOwn: string | undefined;

/** Returns what undoes it. */
export function redirectKubeconfig(file: string): () => void {
  if (inUse.size === 0) usersOwn = process.env.KUBECONFIG;
  inUse.add(file);
  process.env.KUBECONFIG = file;
  return () => {
    inUse.delete(file);
    const next = [...inUse].at(-1) ?? usersOwn;
    if (next === undefined) delete process.env.KUBECONFIG;
    else process.env.KUBECONFIG = next;
  };
}
