// A real registry with a base image, and the pulling of images from it.
import { spawn } from 'node:child_process';
import { chmod, copyFile, mkdtemp, rm } from 'node:fs/promises';
import path from 'node:path';
import { run } from '../../../shared/local/cluster/programs.ts';
import { tool } from '../../support/tools.ts';
import { untilAccepted } from '../../support/until.ts';
import { NODE_IP } from './network.ts';

export const REGISTRY = `${NODE_IP}:5000`;
export const BASE_IMAGE = `${REGISTRY}/base:1`;

export interface Image {
  /** The folder that it is unpacked in. */
  root: string;
  config: { Entrypoint?: string[]; Cmd?: string[]; Env?: string[]; User?: string; WorkingDir?: string };
}
export type Pull = (reference: string) => Promise<Image>;

const USER = '65532:65532';

/** @param programs Has the image `ko://PATH` as the static program PATH. */
export async function startRegistry(programs?: string): Promise<Pull> {
  const program = await tool('crane');
  const crane = async (...args: string[]) => (await run(program, args)).stdout.trim();
  spawn(program, ['registry', 'serve', '--address', REGISTRY], { stdio: 'ignore' });
  await untilAccepted(() => fetch(`http://${REGISTRY}/v2/`), 'the registry');

  // The base image is this machine's Node, with the libraries that it needs.
  const libraries = (await run('ldd', [process.execPath])).stdout.match(/\/\S+/g) ?? [];
  await run('tar', ['--create', '--dereference', '--file', '/run/base.tar', process.execPath, ...libraries]);
  await crane('append', '--new_layer', '/run/base.tar', '--new_tag', BASE_IMAGE);
  await crane('mutate', BASE_IMAGE, '--set-platform=linux/amd64', '--entrypoint', process.execPath, '--user', USER);

  async function unpack(reference: string): Promise<Image> {
    const root = await mkdtemp('/run/image-');
    await chmod(root, 0o755);
    if (programs && reference.startsWith('ko://')) {
      await copyFile(path.join(programs, reference.slice('ko://'.length)), path.join(root, 'program'));
      return { root, config: { Entrypoint: ['/program'], User: USER } };
    }
    if (!reference.startsWith(`${REGISTRY}/`)) throw new Error(`${reference} is not in the stand-in's registry.`);
    await crane('export', reference, `${root}.tar`);
    await run('tar', ['--extract', '--file', `${root}.tar`, '--directory', root]);
    await rm(`${root}.tar`);
    return { root, config: JSON.parse(await crane('config', reference)).config };
  }

  const images = new Map<string, Promise<Image>>();
  return (reference) => images.get(reference) ?? images.set(reference, unpack(reference)).get(reference);
}
