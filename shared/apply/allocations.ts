// Node ports and addresses, each of which the API server gives to one Service alone.
import type { ObjectClient, PatchOperation } from '../kube/client.ts';
import { hasCode } from '../kube/errors.ts';
import { type JsonObject, recordsAt } from '../kube/json.ts';
import { type KubeObject, kindKey, type LiveObject } from '../kube/objects.ts';

/** A port is a number, whatever its protocol, and an address is a string. */
export type Allocation = number | string;

// The ports on either side of one that are tried in its place.
const MAX_DISTANCE = 100;

const specOf = (service: KubeObject): JsonObject => (service.spec ?? {}) as JsonObject;
const portsOf = (service: KubeObject): JsonObject[] => recordsAt(service, ['spec', 'ports']);
const isAllocation = (value: unknown): value is Allocation => !!value && value !== 'None';

/** Those that can change while the Service exists. */
export const nodePortsOf = (object: KubeObject): Allocation[] =>
  kindKey(object) === '/Service' && ['NodePort', 'LoadBalancer'].includes(String(specOf(object).type))
    ? portsOf(object)
        .map(({ nodePort }) => nodePort)
        .filter(isAllocation)
    : [];

export function allocationsOf(object: KubeObject): Allocation[] {
  if (kindKey(object) !== '/Service') return [];
  const { clusterIP, clusterIPs, healthCheckNodePort } = specOf(object);
  return [...new Set([...nodePortsOf(object), clusterIP, clusterIPs, healthCheckNodePort].flat())].filter(isAllocation);
}

/** What the Service asks for, does not have, and could be given if nothing else had it. */
export function allocationsWanted(desired: KubeObject, live: LiveObject | undefined): Allocation[] {
  if (kindKey(desired) !== '/Service' || misplacesAllocation(desired, !live)) return [];
  if (!live) return allocationsOf(desired);
  const held = allocationsOf(live);
  return nodePortsOf(desired).filter((port) => !held.includes(port));
}

/** The server would refuse it in any case, and a dry run without its allocations cannot show that. */
function misplacesAllocation(service: KubeObject, isNew: boolean): boolean {
  const { type, externalTrafficPolicy, healthCheckNodePort, clusterIP, clusterIPs } = specOf(service);
  const ports = portsOf(service).filter(({ nodePort }) => nodePort);
  // Two protocols may share a node port, but in a new Service only for the same port.
  const clash = (a: JsonObject, b: JsonObject): boolean =>
    a.nodePort === b.nodePort && ((a.protocol ?? 'TCP') === (b.protocol ?? 'TCP') || (isNew && a.port !== b.port));
  const isChecked = type === 'LoadBalancer' && externalTrafficPolicy === 'Local';
  const [firstAddress = clusterIP] = [clusterIPs ?? []].flat();
  return (
    ports.some((port, at) => ports.slice(0, at).some((other) => clash(port, other))) ||
    (!!healthCheckNodePort && (!isChecked || ports.some(({ nodePort }) => nodePort === healthCheckNodePort))) ||
    (!!firstAddress && (type === 'ExternalName' || firstAddress !== clusterIP))
  );
}

/** The same Service, with these left for the server to choose. */
export function withoutAllocations(service: KubeObject, values: readonly unknown[]): KubeObject {
  const without = (record: JsonObject, fields: string[]): JsonObject =>
    Object.fromEntries(
      Object.entries(record).filter(
        ([field, value]) => !fields.includes(field) || ![value].flat().some((one) => values.includes(one)),
      ),
    );
  const spec = without(specOf(service), ['clusterIP', 'clusterIPs', 'healthCheckNodePort']);
  return { ...service, spec: { ...spec, ports: portsOf(service).map((port) => without(port, ['nodePort'])) } };
}

/**
 * Moves a Service from one node port to the nearest that is free. The server keeps a port that is merely left out.
 * @param avoided Ports that are about to be asked for.
 */
export async function vacateNodePort(
  client: ObjectClient,
  live: LiveObject,
  port: number,
  { avoided, manager }: { avoided: readonly Allocation[]; manager: string },
): Promise<LiveObject> {
  const paths = portsOf(live).flatMap(({ nodePort }, at) => (nodePort === port ? `/spec/ports/${at}/nodePort` : []));
  const spares = Array.from({ length: MAX_DISTANCE }, (_, index) => [port + index + 1, port - index - 1])
    .flat()
    .filter((spare) => !avoided.includes(spare) && !allocationsOf(live).includes(spare));
  for (const [index, value] of spares.entries()) {
    const moves = paths.map((path): PatchOperation => ({ op: 'replace', path, value }));
    try {
      return await client.patchUnchanged(live, moves, { manager });
    } catch (error) {
      const isTaken = hasCode(error, 422) && error.causes.some(({ field }) => field.endsWith('.nodePort'));
      if (!isTaken || index === spares.length - 1) throw error;
    }
  }
  return live;
}
