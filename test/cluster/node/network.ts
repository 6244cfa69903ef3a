// One bridge, and a network namespace for each pod, since Knative's programs listen on fixed ports.
import { run } from '../../../shared/local/cluster/programs.ts';

export const NODE_IP = '10.244.0.1';
export const API_SERVER_IP = '10.96.0.1';

let lastHost = 1;

const ip = (line: string) => run('ip', line.split(' '));

export async function createNetwork(): Promise<void> {
  await ip('link set lo up');
  // Left to itself, a bridge changes its address as pods come and go.
  await ip('link add name pods address 02:00:00:00:00:01 up type bridge');
  await ip(`address add ${NODE_IP}/16 dev pods`);
  // Makes every ClusterIP the node's own, so that the Service proxy can listen on it.
  await ip('route add local 10.96.0.0/16 dev lo');
}

export async function createPodNetwork() {
  const host = ++lastHost;
  const name = `pod${host}`;
  const address = `10.244.${host >> 8}.${host & 255}`;
  await ip(`netns add ${name}`);
  await ip(`link add name ${name} master pods up type veth peer name eth0 netns ${name}`);
  await ip(`-n ${name} address add ${address}/16 dev eth0`);
  await ip(`-n ${name} link set lo up`);
  await ip(`-n ${name} link set eth0 up`);
  await ip(`-n ${name} route add 10.96.0.0/16 via ${NODE_IP}`);
  return { address, namespaceFile: `/run/netns/${name}`, remove: () => ip(`netns delete ${name}`) };
}
