// What `stillpoint dev` says: one line for each change, and each failure once, however often it is retried.
import path from 'node:path';
import { styleText } from 'node:util';
import { ownModule } from '../../files/bundling.ts';
import { type LogEntry, printable } from '../../telemetry/log.ts';
import type { EventAnswer, WireEvent } from '../knative/wire.ts';
import { describeEvent } from '../stillness.ts';

const SHOWN_PARENTS = 20;
const OUR_FOLDER = path.dirname(ownModule('index')) + path.sep;

const isAuthors = (frame: string): boolean =>
  /:\d+:\d+\)?$/.test(frame) && !frame.includes(OUR_FOLDER) && !/\bnode:|\/node_modules\//.test(frame);

export class Printer {
  readonly #describeError: (error: unknown) => string;
  /** The last failure of each parent. */
  readonly #failures = new Map<string, string>();
  #standings = new Set<string>();
  #kubectl?: string;
  #hasNews = true;
  #isMuted = false;

  constructor(describeError: (error: unknown) => string) {
    this.#describeError = describeError;
  }

  say(line: string): void {
    this.#write(printable(line));
  }

  warn(line: string): void {
    this.#write(`${paint('yellow', 'warning:')} ${printable(line)}`);
  }

  readonly error = (error: unknown): void => {
    this.#write(`${paint('red', 'error:')} ${this.#describeError(error)}`);
    this.#hasNews = false;
  };

  readonly log = ({ level, parent, function: name, changes = [], message, stack = '' }: LogEntry): void => {
    const subject = parent ?? name ?? '';
    for (const change of changes) this.say(`${subject}: ${change}`);
    if (level !== 'warn' && level !== 'error') return void this.#failures.delete(subject);
    if (this.#failures.get(subject) === message) return;
    this.#failures.set(subject, message);
    const label = level === 'error' ? paint('red', 'error:') : paint('yellow', 'warning:');
    this.#write([`${label} ${printable(`${subject}: ${message}`)}`, ...stack.split('\n').filter(isAuthors)].join('\n'));
  };

  loss(event: WireEvent, { code }: EventAnswer): void {
    this.warn(`Gave up on ${describeEvent(event)} (${code || 'no answer'}). A timer or the sweep will make up for it.`);
  }

  /** New code may fail in the same words at another line. */
  forgetFailures(): void {
    this.#failures.clear();
  }

  /**
   * Lists the parents that stand differently since last time. Says nothing if nothing has happened.
   * @param parents Undefined where there are only webhooks.
   */
  still(parents: readonly { name: string; text: string }[] | undefined, kubectl?: string): void {
    const standings = (parents ?? []).map(({ name, text }) => `  ${printable(`${name} is ${text}`)}`);
    const lines = standings.filter((line) => !this.#standings.has(line));
    if (!this.#hasNews && lines.length === 0) return;
    if (lines.length > SHOWN_PARENTS)
      lines.splice(SHOWN_PARENTS, Infinity, `  and ${lines.length - SHOWN_PARENTS} more`);
    if (parents?.length === 0) lines.push('  There are no parents. Name some with -f, or apply one with kubectl.');
    if (kubectl !== this.#kubectl) lines.push('Go on in another terminal with:', `  ${kubectl}`);
    this.#write([paint('green', 'All is still.'), ...lines].join('\n'));
    this.#standings = new Set(standings);
    this.#kubectl = kubectl;
    this.#hasNews = false;
  }

  /** Stopping cuts off requests, which is no news. */
  mute(): void {
    this.#isMuted = true;
  }

  #write(text: string): void {
    this.#hasNews = true;
    if (!this.#isMuted) process.stdout.write(`${paint('dim', new Date().toTimeString().slice(0, 8))}  ${text}\n`);
  }
}

const paint = (style: Parameters<typeof styleText>[0], text: string): string =>
  process.stdout.isTTY && process.stdout.hasColors() ? styleText(style, text) : text;
