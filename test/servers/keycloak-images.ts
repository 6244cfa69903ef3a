// Images of Keycloak for the real node. docs/keycloak.md says how they differ from the official ones.
import { pushImage } from '../node/images.ts';
import { javaRuntime } from './java.ts';
import { builtKeycloak, QUICK_JVM, VERSION } from './keycloak-build.ts';

/** An upgrade from the first to the second migrates the database. */
export const VERSIONS = ['26.4.7', VERSION];

export const imageOf = (version: string) => `quay.io/keycloak/keycloak:${version}`;

/** Needs the network, so it comes before the node. */
export async function prepareImages() {
  await javaRuntime();
  for (const version of VERSIONS) await builtKeycloak(version);
}

export async function pushImages() {
  await pushImage('keycloak-java:1', { files: { '/opt/java': await javaRuntime() }, shell: true });
  for (const version of VERSIONS) {
    await pushImage(imageOf(version), {
      from: 'keycloak-java:1',
      files: { '/opt/keycloak': await builtKeycloak(version) },
      writable: ['/opt/keycloak/data'],
      user: 1000,
      env: { PATH: '/opt/java/bin:/bin', ...QUICK_JVM },
      entrypoint: ['/opt/keycloak/bin/kc.sh'],
    });
  }
}
