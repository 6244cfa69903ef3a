// Starts real Keycloak on loopback, with the arguments and variables that a StatefulSet gives its pods.
import { cp } from 'node:fs/promises';
import path from 'node:path';
import type { TestCluster } from 'stillpoint/testing';
import { untilAccepted } from '../support/until.ts';
import { builtKeycloak } from './keycloak-build.ts';
import { environmentOf, startProcess } from './support.ts';

const PATIENCE = 600_000;

const servers = [];

/** Resolves once it is ready. */
export async function startPod(cluster: TestCluster, name: string, address: string, home: string) {
  const [container] = (await cluster.get('StatefulSet', name)).spec.template.spec.containers;
  await cp(await builtKeycloak(), home, { recursive: true });
  const env = environmentOf({ status: { podIP: address } }, container, await cluster.list('Secret'));
  // A pod has all addresses to itself. Here it gets one.
  const addresses = { KC_HTTP_HOST: address, KC_HTTP_MANAGEMENT_HOST: address };
  // In a group of its own, since kc.sh runs Java as a child process.
  const command = [path.join(home, 'bin/kc.sh'), ...container.args];
  const server = startProcess(command, { ...env, ...addresses }, { detached: true });
  servers.push(server);

  const { port, path: probe } = container.readinessProbe.httpGet;
  const isReady = async () => (await fetch(`http://${address}:${port}${probe}`)).status === 200;
  await untilAccepted(async () => !server.isRunning || (await isReady()), 'Keycloak to be ready', PATIENCE);
  if (!server.isRunning) throw new Error(server.output);
}

export async function stopPods() {
  for (const { child } of servers.filter(({ isRunning }) => isRunning)) process.kill(-child.pid, 'SIGKILL');
  await Promise.all(servers.map(({ exited }) => exited));
}
