// Fetches what keycloak-on-node.server.ts needs, and plays it on a real node, from which there is no route out.
import { chmod, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { Command } from 'commander';
import { runOnNode } from '../node/node.ts';
import { prepareImages } from './keycloak-images.ts';
import { postgresPrograms } from './postgres.ts';
import { checkoutOf } from './release.ts';

const { from } = new Command('npm run test:keycloak:node --')
  .option('--from <folder>', 'a built checkout of release 0.2.0. Left out, one is made from the history')
  .parse()
  .opts();

const [earlier] = await Promise.all([from ? path.resolve(from) : checkoutOf('0.2.0'), prepareImages()]);
// Only root can enter the node's own folder, and PostgreSQL does not run as root.
const folder = await mkdtemp(path.join(tmpdir(), 'stillpoint-keycloak-'));
try {
  await chmod(folder, 0o755);
  const env = { STORY_FOLDER: folder, STORY_EARLIER: earlier, STORY_POSTGRES: await postgresPrograms(folder) };
  const vitest = ['npx', 'vitest', 'run', '--config', 'test/servers/vitest.config.ts', '--reporter', 'verbose'];
  process.exitCode = await runOnNode([...vitest, 'keycloak-on-node'], { env });
} finally {
  await rm(folder, { recursive: true, force: true });
}
