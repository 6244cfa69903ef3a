// Starts real Keycloak with the arguments, environment and files that a StatefulSet gives its pods.
import { mkdir, writeFile } from 'node:fs/promises';
import path from 'node:path';
import type { TestCluster } from 'stillpoint/testing';
import { DEFAULT_IMAGE } from '../../functions/keycloak/image.ts';
import { run } from '../../shared/local/cluster/programs.ts';
import { untilAccepted } from '../support/until.ts';
import { environmentOf, fromMaven, startProcess } from './support.ts';

const VERSION = DEFAULT_IMAGE.split(':').at(-1);
const HOME = '/opt/keycloak';
const PATIENCE = 600_000;

const servers = [];

async function unpack(home: string) {
  const artifact = `org.keycloak:keycloak-quarkus-dist:${VERSION}:tar.gz`;
  const downloads = await fromMaven(`keycloak-${VERSION}`, [artifact], { transitive: false });
  const archive = path.join(downloads, `keycloak-quarkus-dist-${VERSION}.tar.gz`);
  await mkdir(home, { recursive: true });
  await run('tar', ['--extract', '--gzip', '--file', archive, '--directory', home, '--strip-components', '1']);
}

/** Resolves once it passes its probes. `root` stands for the container's file system. */
export async function startPod(cluster: TestCluster, name: string, address: string, root: string) {
  const { containers, volumes = [] } = (await cluster.get('StatefulSet', name)).spec.template.spec;
  const [container] = containers;
  const secrets = await cluster.list('Secret');
  await unpack(root + HOME);

  for (const { name, mountPath } of container.volumeMounts ?? []) {
    const volume = volumes.find((one) => one.name === name);
    await mkdir(root + mountPath, { recursive: true });
    for (const { secret } of volume.projected?.sources ?? [volume]) {
      const { data } = secrets.find(({ metadata }) => metadata.name === (secret.secretName ?? secret.name));
      for (const item of secret.items) await writeFile(`${root}${mountPath}/${item.path}`, atob(data[item.key]));
    }
  }
  const generated = Object.entries(environmentOf({ status: { podIP: address } }, container, secrets));
  const env = Object.fromEntries(generated.map(([name, value]) => [name, value.replace(/^\/mnt\//, `${root}$&`)]));
  // A pod has all addresses to itself. Here it gets one.
  const addresses = { KC_HTTP_HOST: address, KC_HTTP_MANAGEMENT_HOST: address };
  // In a group of its own, since kc.sh runs the build as a child process.
  const command = [`${root}${HOME}/bin/kc.sh`, ...container.args];
  const server = startProcess(command, { ...env, ...addresses }, { detached: true });
  servers.push(server);

  for (const { httpGet } of [container.startupProbe, container.livenessProbe, container.readinessProbe]) {
    const passes = async () => (await fetch(`http://${address}:${httpGet.port}${httpGet.path}`)).status === 200;
    await untilAccepted(async () => !server.isRunning || (await passes()), httpGet.path, PATIENCE);
    if (!server.isRunning) throw new Error(server.output);
  }
  return { server, address, container };
}

export async function stopPods() {
  for (const { child } of servers.filter(({ isRunning }) => isRunning)) process.kill(-child.pid, 'SIGKILL');
  await Promise.all(servers.map(({ exited }) => exited));
}
