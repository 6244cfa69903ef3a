// Names the author's file and line in the stack of a bundle. Nothing is read until the first stack is logged.
import { readFileSync } from 'node:fs';

/** Beside the bundle. */
export const SOURCE_LINES = 'source-lines.json';

/** From this column on, the code is of this file and line. With neither, it is not the author's. All count from 1. */
export type Span = [column: number, file?: number, line?: number];

export interface SourceLines {
  files: string[];
  /** By the line of the bundle. */
  spans: Record<number, Span[]>;
}

let bundle: { url: string; lines?: SourceLines } | undefined;

export function runsAsBundle(url: string): void {
  bundle = { url };
}

function read(bundleUrl: string): SourceLines {
  try {
    return JSON.parse(readFileSync(new URL(SOURCE_LINES, bundleUrl), 'utf8'));
  } catch {
    // A bundle may be copied alone.
    return { files: [], spans: {} };
  }
}

export function withSourceLines(stack: string): string {
  if (!bundle) return stack;
  bundle.lines ??= read(bundle.url);
  const { url, lines } = bundle;
  return stack.replace(/(file:\S+):(\d+):(\d+)/g, (place, module: string, row: string, column: string) => {
    const spans = module === url ? lines.spans[Number(row)] : undefined;
    const [, file, line] = spans?.findLast(([start]) => start <= Number(column)) ?? [];
    return file === undefined ? place : `${lines.files[file]}:${line}`;
  });
}
