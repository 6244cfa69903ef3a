// Reads what `-f` names, as kubectl does.
import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import path from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { UsageError } from '../kube/errors.ts';
import { type Manifest, toManifests } from './manifest.ts';
import { parseYaml } from './parse-yaml.ts';

export type { Manifest };

const LARGEST_FILE = 16 * 2 ** 20;

/** The objects in files, folders (without their subfolders) and, for `-`, standard input. Finding none is an error. */
export async function readManifests(names: readonly string[]): Promise<Manifest[]> {
  const manifests: Manifest[] = [];
  for (const name of names) {
    for (const file of await filesOf(name)) {
      const label = file === '-' ? 'standard input' : file;
      manifests.push(...parseManifests(await readText(file, label), label));
    }
  }
  if (names.length > 0 && manifests.length === 0) {
    throw new UsageError(
      `There are no objects in ${names.map((name) => (name === '-' ? 'standard input' : name)).join(', ')}.`,
    );
  }
  return manifests;
}

export const parseManifests = (text: string, file: string): Manifest[] =>
  parseYaml(text, file).flatMap(({ value, source }) => toManifests(value, source));

async function filesOf(name: string): Promise<string[]> {
  if (name === '-') return [name];
  const stats = await stat(name).catch((error: NodeJS.ErrnoException) => {
    throw error.code === 'ENOENT' ? new UsageError(`${name} does not exist.`) : error;
  });
  if (!stats.isDirectory()) return [name];
  const entries = await readdir(name, { withFileTypes: true });
  const holdsObjects = (file: string): boolean => /\.(ya?ml|json)$/.test(file) && !/^kustomization\.ya?ml$/.test(file);
  const files = entries.filter((entry) => !entry.isDirectory() && holdsObjects(entry.name));
  return files.map((entry) => path.join(name, entry.name)).sort();
}

async function readText(file: string, label: string): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of file === '-' ? process.stdin : createReadStream(file)) {
    size += chunk.length;
    if (size > LARGEST_FILE) throw new UsageError(`${label} is larger than 16 MiB. Split it into several files.`);
    chunks.push(chunk);
  }
  const text = legacyHookDecode(Buffer.concat(chunks));
  if (/[\ufffd\0]/.test(text)) throw new UsageError(`${label} holds bytes that are not text. Save it as UTF-8.`);
  return text;
}
