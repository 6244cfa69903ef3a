// Keycloak's distribution from Maven Central, built once for the options that the operator always sets.
import { mkdir } from 'node:fs/promises';
import path from 'node:path';
import { DEFAULT_IMAGE } from '../../functions/keycloak/record.ts';
import { cacheFolder, fillOnce } from '../../shared/local/cluster/cache.ts';
import { run } from '../../shared/local/cluster/programs.ts';
import { fromMaven } from './support.ts';

export const VERSION = DEFAULT_IMAGE.split(':').at(-1);

/** Spares the machine some compiling. */
export const QUICK_JVM = { JAVA_OPTS_APPEND: '-XX:TieredStopAtLevel=1' };

/** Returns its home, which is shared. A start with other build options would build in it again, so run a copy. */
export async function builtKeycloak(version = VERSION) {
  const home = cacheFolder(`keycloak-${version}-built`);
  await fillOnce(home, async (draft) => {
    const artifact = `org.keycloak:keycloak-quarkus-dist:${version}:tar.gz`;
    const downloads = await fromMaven(`keycloak-${version}`, [artifact], { transitive: false });
    const archive = path.join(downloads, `keycloak-quarkus-dist-${version}.tar.gz`);
    await mkdir(draft);
    await run('tar', ['--extract', '--gzip', '--file', archive, '--directory', draft, '--strip-components', '1']);
    const options = ['--db=postgres', '--health-enabled=true', '--http-management-relative-path=/'];
    await run(path.join(draft, 'bin/kc.sh'), ['build', ...options], { env: { ...process.env, ...QUICK_JVM } });
  });
  return home;
}
