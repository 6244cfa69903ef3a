// A bundle as one layer on a base image, pushed by crane, which needs no container engine.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { packTar } from 'modern-tar';
import { messageOf, UsageError } from '../kube/errors.ts';
import { recordsAt, valueAt } from '../kube/json.ts';
import { type Bundle, MAIN, watcherBundle } from './bundle/bundle.ts';
import { commandOf, WATCHER } from './command.ts';

export interface ImageOptions {
  /** The path of the program. */
  crane: string;
  /** An image that runs Node with its command as the arguments. */
  base: string;
  repository: string;
}

export interface Image {
  /** Pinned by digest if the registry has the image already. Otherwise, the tag under which it will be pushed. */
  reference: string;
  isPushed: boolean;
  /** Pushes it unless it is there, and returns its reference, pinned by digest. */
  push(): Promise<string>;
}

const PLATFORMS = ['linux/amd64', 'linux/arm64'];
// The user is a number, because the kubelet cannot tell whether a name is root's. The base's own working directory
// is that user's home, which the other uids that a cluster may assign cannot enter.
const CONFIG = [`--cmd=${commandOf(MAIN)}`, '--user', '65532:65532', '--workdir', '/app'];

/** The tag is a digest of all that goes into the image, so one look-up tells whether there is anything to push. */
export async function imageOf(bundle: Bundle, options: ImageOptions): Promise<Image> {
  const { repository } = options;
  const layer = await layerOf({ ...bundle, [WATCHER]: await watcherBundle() });
  const bases = await basesOf(options);
  const inputs = [...CONFIG, ...bases.map((base) => base.split('@')[1])].join(' ');
  const tagged = `${repository}:build-${createHash('sha256').update(inputs).update(layer).digest('hex').slice(0, 20)}`;
  const pinned = async (): Promise<string> => `${repository}@${await crane(options, 'digest', tagged)}`;
  // Registries differ in how they refuse an unknown repository. A real fault comes back in the push.
  const existing = await pinned().catch(() => undefined);
  return {
    reference: existing ?? tagged,
    isPushed: existing !== undefined,
    push: async () => existing ?? pushLayer(layer, bases, tagged, options).then(pinned),
  };
}

export async function tagImage(reference: string, tag: string, options: ImageOptions): Promise<void> {
  await crane(options, 'tag', reference, tag);
}

/** Root's, and readable by all. */
function layerOf(bundle: Bundle): Promise<Uint8Array> {
  const files = Object.entries(bundle).map(([name, data]) => ({ name: `app/${name}`, body: Buffer.from(data) }));
  const folders = files.flatMap(({ name }) => [...name.matchAll(/\//g)].map(({ index }) => name.slice(0, index + 1)));
  const owned = { uid: 0, gid: 0, mtime: new Date(0) };
  return packTar([
    ...[...new Set(folders)].map((name) => ({
      header: { name, type: 'directory' as const, size: 0, mode: 0o755, ...owned },
    })),
    ...files.map(({ name, body }) => ({ header: { name, size: body.length, mode: 0o644, ...owned }, body })),
  ]);
}

/** The base by digest, once for each platform. A bundle runs on any. */
async function basesOf(options: ImageOptions): Promise<string[]> {
  const name = options.base.split('@')[0];
  const base = `${name}@${await crane(options, 'digest', options.base)}`;
  const images = recordsAt(JSON.parse(await crane(options, 'manifest', base)), ['manifests']);
  if (images.length === 0) return [base];
  const usable = images.filter((image) =>
    PLATFORMS.includes(['os', 'architecture'].map((part) => valueAt(image, ['platform', part])).join('/')),
  );
  if (usable.length === 0) throw new UsageError(`${options.base} has no image for ${PLATFORMS.join(' or ')}.`);
  return usable.map(({ digest }) => `${name}@${digest}`);
}

async function pushLayer(layer: Uint8Array, bases: string[], tagged: string, options: ImageOptions): Promise<void> {
  const folder = await mkdtemp(path.join(tmpdir(), 'stillpoint-'));
  try {
    const file = path.join(folder, 'layer.tar');
    await writeFile(file, layer);
    const images = await Promise.all(
      bases.map((base) => crane(options, 'mutate', base, '--append', file, ...CONFIG, '--repo', options.repository)),
    );
    await crane(options, 'index', 'append', ...images.flatMap((image) => ['--manifest', image]), '--tag', tagged);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

async function crane({ crane: program }: ImageOptions, ...args: string[]): Promise<string> {
  try {
    return (await promisify(execFile)(program, args)).stdout.trim();
  } catch (error) {
    const cause = /^Error: (.*)/m.exec(String(valueAt(error, ['stderr'])))?.[1] ?? messageOf(error);
    const hint = /UNAUTHORIZED|DENIED/.test(cause) ? ' Log in with `crane auth login` or `docker login`.' : '';
    throw new UsageError(`crane ${args[0]} failed: ${cause}${hint}`);
  }
}
