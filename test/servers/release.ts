// An earlier release of Stillpoint, from this repository's history.
import { mkdir } from 'node:fs/promises';
import { cacheFolder, fillOnce } from '../../shared/local/cluster/cache.ts';
import { run } from '../../shared/local/cluster/programs.ts';

const COMMITS = { '0.2.0': '4785cb7' };

/** Returns a cached checkout of it, installed and built. */
export async function checkoutOf(release: keyof typeof COMMITS) {
  const folder = cacheFolder(`stillpoint-${release}`);
  await fillOnce(folder, async (draft) => {
    await mkdir(draft);
    await run('git', ['archive', '--output', `${draft}.tar`, COMMITS[release]]);
    await run('tar', ['--extract', '--file', `${draft}.tar`, '--directory', draft]);
    await run('npm', ['ci'], { cwd: draft });
  });
  return folder;
}
