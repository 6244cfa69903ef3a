// In place of CoreDNS: the addresses of Services. It forwards nothing.
import { createSocket } from 'node:dgram';
import { NODE_IP } from './network.ts';
import type { Services } from './services.ts';

export const NODE_HOST = 'node.cluster.local';

const HEADER_BYTES = 12;
const TYPE_A = 1;
const NO_SUCH_NAME = 3;
// A pointer to the question's name, type A, class IN, no time to live, and four bytes of data.
const A_RECORD = [0xc0, HEADER_BYTES, 0, TYPE_A, 0, 1, 0, 0, 0, 0, 0, 4];

export const resolvConf = (namespace: string): string =>
  `nameserver ${NODE_IP}\nsearch ${namespace}.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5\n`;

export function serveDns(services: Services): void {
  function addressOf(host: string): string | undefined {
    if (host === NODE_HOST) return NODE_IP;
    const [, name, namespace] = /^([^.]+)\.([^.]+)\.svc\.cluster\.local$/.exec(host) ?? [];
    const { externalName, clusterIP } = services.get(namespace, name)?.spec ?? {};
    if (externalName) return addressOf(externalName);
    return clusterIP === 'None' ? undefined : clusterIP;
  }
  const socket = createSocket('udp4', (query, from) => socket.send(answer(query, addressOf), from.port, from.address));
  socket.bind(53, NODE_IP);
}

/** RFC 1035, section 4.1. */
function answer(query: Buffer, addressOf: (host: string) => string | undefined): Buffer {
  const labels = [];
  let end = HEADER_BYTES;
  for (; query[end]; end += query[end] + 1) labels.push(query.toString('ascii', end + 1, end + 1 + query[end]));
  const address = addressOf(labels.join('.').toLowerCase());
  const record = address && query.readUInt16BE(end + 1) === TYPE_A && [...A_RECORD, ...address.split('.').map(Number)];
  const flags = [0x85, 0x80 | (address ? 0 : NO_SUCH_NAME)];
  const counts = [0, 1, 0, record ? 1 : 0, 0, 0, 0, 0];
  const question = query.subarray(HEADER_BYTES, end + 5);
  return Buffer.from([...query.subarray(0, 2), ...flags, ...counts, ...question, ...(record || [])]);
}
