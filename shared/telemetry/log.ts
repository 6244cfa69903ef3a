import { withSourceLines } from './source-lines.ts';

export interface LogEntry {
  level: 'debug' | 'info' | 'warn' | 'error';
  message: string;
  function?: string;
  /** As `Website shop/home`. */
  parent?: string;
  cause?: string;
  outcome?: 'unchanged' | 'changed' | 'waiting' | 'refused' | 'failed' | 'paused' | 'gone';
  /** The reason in the parent's conditions. */
  reason?: string;
  durationMs?: number;
  changes?: string[];
  traceId?: string;
  stack?: string;
}

export type Log = (entry: LogEntry) => void;

const LEVELS = ['debug', 'info', 'warn', 'error'];

/** Names and messages come from users, and must not move the cursor or forge a line. */
export const printable = (text: string): string => text.replace(/\p{Cc}/gu, ' ');

export function readableLine(entry: LogEntry, time: Date): string {
  const { level, message, parent, outcome, cause, durationMs, stack } = entry;
  const details = [cause, durationMs === undefined ? '' : `${durationMs} ms`].filter(Boolean).join(', ');
  const parts = [time.toTimeString().slice(0, 8), level.padEnd(5), parent, outcome, message, details && `(${details})`];
  return printable(parts.filter(Boolean).join('  ')) + (stack ? `\n${stack}` : '');
}

/** JSON lines, or text on a terminal. `STILLPOINT_LOG_FORMAT` and `STILLPOINT_LOG_LEVEL` override the defaults. */
export function createLog(
  env: Record<string, string | undefined>,
  output: { isTTY?: boolean; write(text: string): unknown } = process.stdout,
): Log {
  const isText = (env.STILLPOINT_LOG_FORMAT ?? (output.isTTY ? 'text' : 'json')) === 'text';
  const lowest = LEVELS.indexOf(env.STILLPOINT_LOG_LEVEL?.toLowerCase() || 'info');
  return (given) => {
    if (LEVELS.indexOf(given.level) < lowest) return;
    const entry = given.stack ? { ...given, stack: withSourceLines(given.stack) } : given;
    const time = new Date();
    output.write(`${isText ? readableLine(entry, time) : JSON.stringify({ time, ...entry })}\n`);
  };
}
