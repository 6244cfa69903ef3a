// Images made from files on this machine, and pushed to the node's registry.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createWriteStream } from 'node:fs';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { run } from '../../shared/local/cluster/programs.ts';
import { type Contents, fillRoot } from './image-files.ts';
import { currentNode, REGISTRY } from './layout.ts';

export interface Image extends Contents {
  /** An image pushed before, to which this one adds a layer. */
  from?: string;
  entrypoint?: string[];
  cmd?: string[];
  env?: Record<string, string>;
  workdir?: string;
}

/** Pods that ask for `name`, such as `apache/kafka:4.3.1` or `quay.io/keycloak/keycloak:26`, then get this image. */
export async function pushImage(name: string, image: Image): Promise<void> {
  const node = currentNode();
  const { host, local } = locate(name);
  const scratch = await mkdtemp(path.join(node, 'tmp', 'image-'));
  try {
    const [root, layer] = [path.join(scratch, 'root'), path.join(scratch, 'layer.tgz')];
    await fillRoot(root, image);
    await pack(root, layer);
    const base = image.from ? ['--base', locate(image.from).local] : [];
    // Under another tag at first, so that no pod pulls it unfinished.
    const draft = `${REGISTRY}/drafts:${path.basename(scratch)}`;
    await run('crane', ['append', ...base, '--new_layer', layer, '--new_tag', draft]);
    await mirror(node, host);
    await run('crane', ['mutate', draft, '--tag', local, '--set-platform', 'linux/amd64', ...settingsOf(image)]);
  } finally {
    await rm(scratch, { recursive: true });
  }
}

/** The registry that a name points at, by Docker's rules, and the name that the image has in ours. */
function locate(name: string) {
  const [, host = 'docker.io', rest] = /^(?:([^/]*[.:][^/]*|localhost)\/)?(.+)$/.exec(name);
  return { host, local: `${REGISTRY}/${host === 'docker.io' && !rest.includes('/') ? 'library/' : ''}${rest}` };
}

/** containerd reads this at each pull. Release 1.6 speaks plain HTTP only if the host also has a table. */
async function mirror(node: string, host: string): Promise<void> {
  const folder = path.join(node, 'hosts', host);
  await mkdir(folder, { recursive: true });
  await writeFile(path.join(folder, 'hosts.toml'), `server = "http://${REGISTRY}"\n[host."http://${REGISTRY}"]\n`);
}

/** A layer never leaves the machine, so it is gzip in form only. */
async function pack(root: string, file: string): Promise<void> {
  const tar = spawn('tar', ['--create', '--directory', root, '.'], { stdio: ['ignore', 'pipe', 'inherit'] });
  const [[status]] = await Promise.all([
    once(tar, 'exit'),
    pipeline(tar.stdout, createGzip({ level: 0, chunkSize: 2 ** 20 }), createWriteStream(file)),
  ]);
  if (status !== 0) throw new Error(`tar could not pack ${root}.`);
}

// crane reads a list as a line of CSV.
const csv = (words: string[]): string => words.map((word) => `"${word.replaceAll('"', '""')}"`).join(',');

const settingsOf = ({ entrypoint, cmd, env = {}, user, workdir }: Image): string[] => [
  ...(entrypoint ? ['--entrypoint', csv(entrypoint)] : []),
  ...(cmd ? ['--cmd', csv(cmd)] : []),
  ...Object.entries(env).flatMap(([name, value]) => ['--env', `${name}=${value}`]),
  ...(user === undefined ? [] : ['--user', `${user}:${user}`]),
  ...(workdir ? ['--workdir', workdir] : []),
];
