// A create takes two list items with one key, but an apply answers 500. They become one only where that means the same.
import { PermanentError } from '../definition/permanent-error.ts';
import { isRecord, type JsonObject, recordsAt } from '../kube/json.ts';
import type { KubeObject } from '../kube/objects.ts';
import { containersOf } from './pod-template.ts';

export function mergeDuplicates(object: KubeObject, podSpec: JsonObject): void {
  keepLast(podSpec, 'imagePullSecrets', ({ name }) => name);
  mergeHostAliases(podSpec);
  for (const container of containersOf(podSpec)) {
    const loss = lostVariable(recordsAt(container, ['env'])) ?? lostPort(recordsAt(container, ['ports']));
    if (loss) {
      const subject = `${object.kind} ${object.metadata.name}: container ${container.name}`;
      throw new PermanentError(`${subject} ${loss}.`, { reason: 'Invalid' });
    }
    keepLast(container, 'env', ({ name }) => name);
    keepLast(container, 'ports', portKey);
  }
}

export function keepLast(holder: JsonObject, field: string, keyOf: (item: JsonObject) => unknown): void {
  const items = holder[field];
  if (!Array.isArray(items) || !items.every(isRecord)) return;
  const lastIndex = new Map(items.map((item, index) => [keyOf(item), index]));
  holder[field] = items.filter((item, index) => lastIndex.get(keyOf(item)) === index);
}

/** The kubelet uses the last value of a variable, but expands `$(NAME)` with the one that it has seen so far. */
function lostVariable(env: JsonObject[]): string | undefined {
  const lastIndex = new Map(env.map(({ name }, index) => [name, index]));
  const seen = new Set<unknown>();
  for (const [index, { name, value }] of env.entries()) {
    const lost = referencesIn(value).find((used) => seen.has(used) && (lastIndex.get(used) ?? 0) >= index);
    if (lost && lastIndex.get(name) === index) {
      return `sets ${lost} twice in env, and ${name} uses the earlier value, which an apply cannot keep. Set it once, or rename the earlier one`;
    }
    seen.add(name);
  }
  return undefined;
}

/** `$$` is an escaped dollar. */
const referencesIn = (value: unknown): string[] =>
  [...String(value).matchAll(/\$\$|\$\(([^()]*)\)/g)].flatMap(([, name]) => name ?? []);

const portKey = ({ containerPort, protocol = 'TCP' }: JsonObject): string => `${containerPort}/${protocol}`;

/** Every name and host port counts, since a Service or a probe may point at any of them. */
function lostPort(ports: JsonObject[]): string | undefined {
  const last = new Map(ports.map((port) => [portKey(port), port]));
  for (const port of ports) {
    const kept = last.get(portKey(port));
    const field = ['name', 'hostPort', 'hostIP'].find((key) => port[key] && port[key] !== kept?.[key]);
    if (field) {
      return `lists ${portKey(port)} twice in ports, and an apply cannot keep the one with ${field} ${port[field]}. List it once`;
    }
  }
  return undefined;
}

/** Aliases are keyed by address, but the kubelet uses every one. */
function mergeHostAliases(spec: JsonObject): void {
  const namesByAddress = new Map<unknown, unknown[]>();
  for (const alias of recordsAt(spec, ['hostAliases'])) {
    const earlier = namesByAddress.get(alias.ip);
    const names = [...(earlier ?? []), ...[alias.hostnames ?? []].flat()];
    if (earlier) alias.hostnames = [...new Set(names)];
    namesByAddress.set(alias.ip, names);
  }
  keepLast(spec, 'hostAliases', ({ ip }) => ip);
}
