// The values that a function's own pod gets from Secrets. A tenant may read every message that the function makes.

import { readdirSync, readFileSync, statSync } from 'node:fs';
import path from 'node:path';
import type { Settings } from '../definition/definition.ts';
import type { Environment } from '../kube/proxy.ts';

/** What Kubernetes, Knative, Stillpoint, an image or a shell sets. */
const PUBLIC_VARIABLE =
  /^((K|KUBERNETES|STILLPOINT|NODE|DENO|LC|XDG|npm)_.*|.*_(SERVICE_(HOST|PORT.*)|PORT(_\d+_\w+)?)|_|PATH|HOME|HOST(NAME)?|PORT|USER|LOGNAME|SHELL|TERM|LANG|TZ|(OLD)?PWD|TMPDIR|KUBECONFIG|SSL_CERT_FILE)$/;

export function ownSecretValues(settings: Settings, env: Environment): string[] {
  const isSecret = (name: string): boolean => {
    const setting = settings.env[name];
    if (setting !== undefined) return typeof setting === 'object' && 'secret' in setting;
    // A process cannot tell which of its variables came from `settings.secrets`.
    return name === 'STILLPOINT_API_TOKEN' || (settings.secrets.length > 0 && !PUBLIC_VARIABLE.test(name));
  };
  const variables = Object.entries(env).flatMap(([name, value]) => (value && isSecret(name) ? value : []));
  const volumes = settings.volumes.filter(({ secret, projected }) => secret || projected).map(({ name }) => name);
  const mounts = settings.volumeMounts.filter(({ name }) => volumes.includes(name));
  return [...variables, ...mounts.flatMap(({ mountPath }) => textsAt(mountPath))];
}

/** Outside a pod, nothing is mounted. */
function textsAt(place: string): string[] {
  const stats = statSync(place, { throwIfNoEntry: false });
  if (!stats?.isDirectory()) return stats?.isFile() ? [readFileSync(place, 'utf8')] : [];
  // The kubelet keeps the files in hidden folders, and links to them.
  return readdirSync(place).flatMap((name) => (name.startsWith('..') ? [] : textsAt(path.join(place, name))));
}
