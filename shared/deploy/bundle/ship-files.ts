// Takes the files that the code names along with the bundle, and has the code look for them there.
import { readFile } from 'node:fs/promises';
import path from 'node:path';
import type { Plugin } from 'esbuild';
import { isAuthors } from '../../files/bundling.ts';
import { onLocatedModule, withoutMarks } from '../../files/file-references.ts';
import { holds, pathsAt } from '../../files/shipped.ts';
import { replaceMapped } from './source-map.ts';

export interface Cargo {
  /** By their paths in the bundle. */
  files: Map<string, Buffer>;
  warnings: Set<string>;
  /** The author's files that are not for whoever pulls the image. */
  credentials: Set<string>;
}

const FILES_FOLDER = 'files';
const CREDENTIAL = /-----BEGIN [A-Z ]*PRIVATE KEY-----(\s|\\n)+[\w+/-]{9}|\bclient-key-data"?: *\S{64}/;
const ADVICE = "Name each file or subfolder as new URL('manifests/', import.meta.url).";

/** Fills `cargo` as the bundler runs. */
export function shipFiles(entry: string, cargo: Cargo): Plugin {
  const bundlePathOf = (file: string): string => {
    const steps = path.relative(path.dirname(entry), file).split(path.sep);
    return path.posix.join(FILES_FOLDER, ...steps.map((step) => (step === '..' ? '__' : step)));
  };
  return onLocatedModule(async ({ file, code, references, isOpaque }) => {
    const warn = (problem: string): void => {
      if (isAuthors(file)) cargo.warnings.add(`${path.relative('', file)} ${problem}`);
    };
    if (isOpaque) warn(`uses its own location in a way that ships no file. ${ADVICE}`);
    let moved = code;
    for (const { target, expression, movedTo } of references) {
      if (holds(target, file)) {
        warn(`names a folder that holds it, which is not shipped. ${ADVICE}`);
        continue;
      }
      const files = pathsAt(target, file).filter(({ isFolder }) => !isFolder);
      for (const each of files) {
        const data = await readFile(each.path);
        cargo.files.set(bundlePathOf(each.path), data);
        // A file of variables that the code names by itself may be one of defaults.
        const isStrayEnv = each.path.endsWith('.env') && each.path !== target;
        if (isAuthors(file) && (isStrayEnv || CREDENTIAL.test(data.toString('latin1'))))
          cargo.credentials.add(path.relative('', each.path));
      }
      if (files.length === 0)
        warn(`names ${path.relative('', target)}, where there is no file to ship. Hidden files are left out.`);
      else moved = replaceMapped(moved, expression, movedTo(bundlePathOf(target)));
    }
    return withoutMarks(moved);
  });
}
