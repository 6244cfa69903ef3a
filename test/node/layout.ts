// Where things are. The addresses exist only in a node's own network, so every node has the same ones.
import path from 'node:path';

export const NODE_NAME = 'node';
/** A private address, to which crane speaks plain HTTP. */
export const NODE_IP = '10.200.0.1';
export const POD_RANGE = '10.244.0.0/24';
export const SERVICE_RANGE = '10.96.0.0/16';

export const REGISTRY = `${NODE_IP}:5000`;
export const PAUSE_IMAGE = `${REGISTRY}/pause:1`;
/** Node.js 24, laid out as distroless is. */
export const BASE_IMAGE = `${REGISTRY}/base:1`;

export const kubeconfigIn = (folder: string): string => path.join(folder, 'super-admin.conf');
export const resolvConfIn = (folder: string): string => path.join(folder, 'resolv.conf');
export const logsIn = (folder: string): string => path.join(folder, 'logs');

/** The folder of the node whose network this process is in. */
export function currentNode(): string {
  const folder = process.env.INSIDE_NODE;
  if (!folder) throw new Error("This works only in a node's network. Start the command with `runOnNode`.");
  return folder;
}
