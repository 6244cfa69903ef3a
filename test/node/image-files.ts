// Lays out an image's files in a folder.
import * as fs from 'node:fs/promises';
import path from 'node:path';
import { run } from '../../shared/local/cluster/programs.ts';
import { fetchTools } from './tools.ts';

export interface Contents {
  /** By path in the image, a file or folder on this machine. The shared libraries of any program there come along. */
  files?: Record<string, string>;
  /** Folders to look for those libraries in, beside the machine's own. */
  libraryPath?: string[];
  /** By path in the image, a file's text. One that starts with `#!` is executable. */
  texts?: Record<string, string>;
  /** Adds BusyBox's commands, `sh` among them, to /bin. */
  shell?: boolean;
  /** Folders that any user can write to, as they can to /tmp. */
  writable?: string[];
  /** The number of the user and of the group. Left out, it is root or that of the image beneath. */
  user?: number;
}

export async function fillRoot(root: string, contents: Contents): Promise<void> {
  const { files = {}, libraryPath = [], texts = {}, shell, writable = [], user } = contents;
  /** Makes room for a file. Writing through a link that is in its place could reach outside the image. */
  async function place(target: string): Promise<string> {
    const file = path.join(root, path.resolve('/', target));
    await fs.mkdir(path.dirname(file), { recursive: true });
    await fs.rm(file, { force: true });
    return file;
  }
  const write = async (target: string, text: string) =>
    fs.writeFile(await place(target), text, { mode: text.startsWith('#!') ? 0o755 : 0o644 });
  const libraries = new Map<string, string>();

  async function copy(source: string, target: string, top: string): Promise<void> {
    if ((await fs.stat(source)).isFile()) {
      await fs.copyFile(source, await place(target));
      for (const [to, from] of await librariesOf(source, target, libraryPath)) libraries.set(to, from);
      return;
    }
    await fs.mkdir(path.join(root, target), { recursive: true });
    for (const entry of await fs.readdir(source, { withFileTypes: true })) {
      const to = path.join(target, entry.name);
      const from = await fs.realpath(path.join(source, entry.name)).catch(() => undefined);
      if (!from) continue;
      // A link that leaves the copied folder would dangle, so what it points at is copied.
      const staysLink = entry.isSymbolicLink() && `${from}/`.startsWith(`${top}/`);
      if (staysLink) await fs.symlink(path.relative(source, from) || '.', await place(to));
      else await copy(from, to, entry.isSymbolicLink() ? from : top);
    }
  }

  if (shell) {
    const busybox = path.join((await fetchTools()).debian, 'bin/busybox');
    for (const command of (await run(busybox, ['--list'])).stdout.trim().split('\n')) {
      await fs.symlink('busybox', await place(`/bin/${command}`));
    }
    await fs.copyFile(busybox, await place('/bin/busybox'));
    await fs.symlink('../../bin/busybox', await place('/usr/bin/env'));
  }
  if (user !== undefined) {
    await write('/etc/passwd', `root:x:0:0::/root:/bin/sh\nuser:x:${user}:${user}::/tmp:/bin/sh\n`);
    await write('/etc/group', `root:x:0:\nuser:x:${user}:\n`);
  }
  for (const [target, source] of Object.entries(files)) {
    const real = await fs.realpath(source);
    await copy(real, target, real);
  }
  for (const [target, source] of libraries) await fs.copyFile(source, await place(target));
  for (const [target, text] of Object.entries(texts)) await write(target, text);
  for (const folder of ['/tmp', ...writable]) {
    await fs.mkdir(path.join(root, folder), { recursive: true });
    await fs.chmod(path.join(root, folder), 0o1777);
  }
}

/** The libraries that a file needs: where each must be in the image, and where it is here. */
async function librariesOf(source: string, target: string, libraryPath: string[]): Promise<[string, string][]> {
  const file = await fs.open(source);
  const { buffer } = await file.read(Buffer.alloc(4), 0, 4).finally(() => file.close());
  if (buffer.toString('latin1') !== '\x7fELF') return [];
  const env = { PATH: process.env.PATH, LD_LIBRARY_PATH: libraryPath.join(':') };
  // ldd fails on a static program.
  const { stdout } = await run('ldd', [source], { env }).catch(() => ({ stdout: '' }));
  return [...stdout.matchAll(/(?<=^\t|=> )\/.*(?= \(0x)/gm)].map(([library]) => {
    if (libraryPath.includes(path.dirname(library))) return [`/usr/lib/${path.basename(library)}`, library];
    // One that is found by way of $ORIGIN moves with the program.
    const origin = `${path.dirname(source)}/`;
    const moves = library.startsWith(origin);
    return [moves ? path.join(path.dirname(target), library.slice(origin.length)) : library, library];
  });
}
