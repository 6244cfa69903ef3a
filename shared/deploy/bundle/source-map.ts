// A bundle's source map has megabytes, and the paths of this machine. What ships is only the author's lines.
import { existsSync } from 'node:fs';
import path from 'node:path';
import { decode, encode } from '@jridgewell/sourcemap-codec';
import { isAuthors } from '../../files/bundling.ts';
import type { SourceLines, Span } from '../../telemetry/source-lines.ts';

interface SourceMap {
  sources: string[];
  mappings: string;
}

/**
 * @param map Its paths are relative to the working folder, as are `inputs`. A package's own map may name any other.
 * @param entry Files are named from its folder.
 */
export function sourceLinesOf(map: string, inputs: readonly string[], entry: string): SourceLines {
  const { sources, mappings }: SourceMap = JSON.parse(map);
  const bundled = new Set(inputs.map((input) => path.resolve(input)));
  const names = sources.map((source) => {
    const file = path.resolve(decodeURIComponent(source.replace(/%(?![\dA-F]{2})/gi, '%25')));
    // What a plugin has made up is no file.
    const isKept = bundled.has(file) && isAuthors(file) && existsSync(file);
    return isKept ? path.relative(path.dirname(entry), file).replaceAll(path.sep, '/') : undefined;
  });
  const files = names.filter((name) => name !== undefined);
  const indexes = names.map((name) => (name === undefined ? undefined : files.indexOf(name)));
  const spans: SourceLines['spans'] = {};
  for (const [row, segments] of decode(mappings).entries()) {
    const found: Span[] = [];
    for (const [column, source = -1, line = 0] of segments) {
      const file = indexes[source];
      const span: Span = file === undefined ? [column + 1] : [column + 1, file, line + 1];
      const [, lastFile, lastLine] = found.at(-1) ?? [];
      if (span[1] !== lastFile || span[2] !== lastLine) found.push(span);
    }
    if (found.length > 0) spans[row + 1] = found;
  }
  return { files, spans };
}

const INLINE_MAP = '//# sourceMappingURL=data:application/json;base64,';

/** Replaces the first occurrence in code that ends in its own source map, and keeps that true. */
export function replaceMapped(mapped: string, text: string, replacement: string): string {
  const end = mapped.lastIndexOf(INLINE_MAP);
  const [code, at] = [mapped.slice(0, end), mapped.indexOf(text)];
  if (at < 0) return mapped;
  const map: SourceMap = JSON.parse(Buffer.from(mapped.slice(end + INLINE_MAP.length), 'base64').toString());
  const [rows, before] = [decode(map.mappings), code.slice(0, at).split('\n')];
  const start = before.at(-1)?.length ?? 0;
  for (const segment of rows[before.length - 1] ?? []) {
    const isAfter = segment[0] >= start + text.length;
    if (segment[0] > start) segment[0] = isAfter ? segment[0] + replacement.length - text.length : start;
  }
  const moved = Buffer.from(JSON.stringify({ ...map, mappings: encode(rows) })).toString('base64');
  return `${code.replace(text, () => replacement)}${INLINE_MAP}${moved}\n`;
}
