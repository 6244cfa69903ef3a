// In place of a container runtime: a process in the pod's network, with a copy of its image as its root.
// It keeps programs apart and is no sandbox. Resource limits are not enforced.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, mkdtemp, open, rm, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { findProgram, run } from '../../../shared/local/cluster/programs.ts';
import type { Image } from './images.ts';

export interface Launch {
  image: Image;
  command?: string[];
  args?: string[];
  variables: Record<string, string>;
  files: Record<string, string>;
  namespaceFile: string;
  logFile: string;
}

const [NSENTER, UNSHARE] = ['nsenter', 'unshare'].map((name) => findProgram(name, process.env.PATH));

export async function startContainer(launch: Launch): Promise<{ child: ChildProcess; exited: Promise<void> }> {
  const { Entrypoint = [], Cmd = [], Env = [], User = '0:0', WorkingDir } = launch.image.config;
  const [uid, gid = uid] = User.split(':');
  const root = await rootOf(launch);
  const line = [
    ...[`--net=${launch.namespaceFile}`, UNSHARE, '--mount-proc', '--root', root, '--wd', WorkingDir || '/'],
    ...['--setuid', uid, '--setgid', gid, '--'],
    ...(launch.command ?? Entrypoint),
    ...(launch.args ?? (launch.command ? [] : Cmd)),
  ];
  // runc too sets HOME, and starts a session.
  const env = { HOME: '/', ...Object.fromEntries(Env.map((entry) => entry.split(/=(.*)/s))), ...launch.variables };
  const log = await open(launch.logFile, 'a');
  const child = spawn(NSENTER, line, { env, detached: true, stdio: ['ignore', log.fd, log.fd] });
  const exited = once(child, 'exit').then(() => rm(root, { recursive: true }));
  await log.close();
  return { child, exited };
}

/** All of it is root's, and so read-only to the container's user. */
async function rootOf({ image, files }: Launch): Promise<string> {
  const root = await mkdtemp('/run/container-');
  await run('cp', ['--archive', '--link', `${image.root}/.`, root]);
  await mkdir(path.join(root, 'proc'), { recursive: true });
  for (const [name, text] of Object.entries(files)) {
    const file = path.join(root, name);
    await mkdir(path.dirname(file), { recursive: true });
    // It may be a link to the image's file.
    await rm(file, { force: true });
    await writeFile(file, text);
  }
  return root;
}
