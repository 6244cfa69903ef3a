// The files that a module names by its own location. Bundling moves the module, and would lose them.
import { readFile } from 'node:fs/promises';
import path from 'node:path';
import { unescape as decoded } from 'node:querystring';
import { pathToFileURL } from 'node:url';
import { type Loader, type Plugin, transform } from 'esbuild';

export interface FileReference {
  /** The absolute path of a file or a folder. */
  target: string;
  /** The code that names it. */
  expression: string;
  /** The same code, naming this path beside the bundle instead. */
  movedTo(bundlePath: string): string;
}

export interface LocatedModule {
  file: string;
  /** JavaScript without comments, to be passed through `withoutMarks`. */
  code: string;
  references: FileReference[];
  /** Whether it also uses its location in a way that names no file until it runs. */
  isOpaque: boolean;
}

// With these in place of `import.meta`, a search cannot be misled by a string or a comment.
// Each is as long as what it stands for, so that the source map holds for both.
const MARKS = { url: '__meta_mark_url', dirname: '__meta_mark_dirname', filename: '__meta_mark_filename' };
const ANY_MARK = /__meta_mark_(url|dirname|filename)/g;
/** A string, or a template with its fixed beginning apart. */
const URL_FORM = /new URL\((?:"([^"\\]*)"|`([^`$\\]*)(\$\{[^`]*)?`),__meta_mark_url\)/g;
/** The fixed arguments of a call such as `path.join`. */
const JOIN_FORM = /__meta_mark_dirname((?:,"[^"\\]*"(?=[,)]))+)/g;

export const withoutMarks = (code: string): string => code.replace(ANY_MARK, 'import.meta.$1');

/** Calls `rewrite` for each module that uses its own location, and bundles what that returns in its place. */
export const onLocatedModule = (rewrite: (module: LocatedModule, source: string) => Promise<string>): Plugin => ({
  name: 'located-modules',
  setup(bundler) {
    bundler.onLoad({ filter: /\.m?[jt]s$/, namespace: 'file' }, async ({ path: file }) => {
      const source = await readFile(file, 'utf8');
      // The bundler reports a module that does not compile.
      const code = source.includes('import.meta') ? await compile(file, source, MARKS).catch(() => '') : '';
      if (!code.match(ANY_MARK)) return undefined;
      const references = referencesIn(code, file);
      const rest = references.reduce((text, { expression }) => text.replace(expression, ''), code);
      return { contents: await rewrite({ file, code, references, isOpaque: !!rest.match(ANY_MARK) }, source) };
    });
  },
});

/** The module, with the location that it has on disk wherever it is run. */
export const pinnedInPlace = (file: string, source: string): Promise<string> =>
  compile(file, source, {
    url: JSON.stringify(pathToFileURL(file).href),
    dirname: JSON.stringify(path.dirname(file)),
    filename: JSON.stringify(file),
  });

async function compile(file: string, source: string, meta: typeof MARKS): Promise<string> {
  const { code } = await transform(source, {
    loader: path.extname(file).slice(-2) as Loader,
    define: Object.fromEntries(Object.entries(meta).map(([name, value]) => [`import.meta.${name}`, value])),
    target: 'node20',
    charset: 'utf8',
    minifyWhitespace: true,
    sourcefile: file,
    sourcemap: 'inline',
    sourcesContent: false,
  });
  return code;
}

function referencesIn(code: string, file: string): FileReference[] {
  const byUrl = [...code.matchAll(URL_FORM)].map(([expression, text, head = text ?? '', tail]) => {
    // Of a name that is completed at run time, only the folder is known.
    const known = tail ? head.slice(0, head.lastIndexOf('/') + 1) : head;
    const rest = `${known.endsWith('/') ? '/' : ''}${head.slice(known.length)}${tail ?? ''}`;
    const encoded = (bundlePath: string): string => bundlePath.split('/').map(encodeURIComponent).join('/');
    return {
      known: decoded(known),
      expression,
      movedTo: (bundlePath: string) => `new URL(\`${encoded(bundlePath)}${rest}\`,import.meta.url)`,
    };
  });
  const byJoin = [...code.matchAll(JOIN_FORM)].map(([expression, parts = '']) => ({
    known: path.join('.', ...(JSON.parse(`[${parts.slice(1)}]`) as string[])),
    expression,
    movedTo: (bundlePath: string) => `import.meta.dirname,${JSON.stringify(bundlePath)}`,
  }));
  // An absolute path is the same wherever the module is, and belongs to the machine that runs it.
  return [...byUrl, ...byJoin]
    .filter(({ known }) => !path.isAbsolute(known))
    .map(({ known, ...reference }) => ({ ...reference, target: path.resolve(path.dirname(file), known) }));
}
