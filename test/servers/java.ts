// A Java runtime to put into an image.
import { cacheFolder, fillOnce } from '../../shared/local/cluster/cache.ts';
import { run } from '../../shared/local/cluster/programs.ts';

const MODULES = ['java.se', 'jdk.charsets', 'jdk.crypto.ec', 'jdk.jfr', 'jdk.management', 'jdk.management.agent'];
const MORE = ['jdk.httpserver', 'jdk.naming.dns', 'jdk.net', 'jdk.security.auth', 'jdk.unsupported', 'jdk.zipfs'];

/** Cut once from the machine's JDK. Returns its home. */
export async function javaRuntime() {
  const home = cacheFolder('java-runtime');
  const modules = [...MODULES, ...MORE].join(',');
  await fillOnce(home, async (draft) => {
    await run('jlink', ['--add-modules', modules, '--no-header-files', '--no-man-pages', '--output', draft]);
  });
  return home;
}
