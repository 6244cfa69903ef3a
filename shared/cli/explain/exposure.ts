// A function may encode, hash or split a Secret's value, so no search would find every copy. It is run again with
// decoys in its Secrets instead: what it still says then cannot have come from them.
import { isSecret } from '../../apply/secrets.ts';
import type { Context, FunctionDefinition } from '../../definition/definition.ts';
import { messageOf } from '../../kube/errors.ts';
import { isRecord } from '../../kube/json.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { type Decoy, lookalike, unrelated } from './decoys.ts';

/** Lines of text in what a function returned or threw. Numbers and the keys of maps count. */
export interface Exposure {
  /** Those that it also gives with decoys. */
  harmless: ReadonlySet<string>;
  /** The others. */
  revealing: ReadonlySet<string>;
  /** It left out children with every decoy, so that little is known to be harmless. */
  isBlind: boolean;
}

export type Render = (fn: FunctionDefinition) => Promise<unknown>;

/** A function that notes what goes in and out of its `reconcile`. */
export class Recording {
  readonly fn: FunctionDefinition;
  readonly lines = new Set<string>();
  hasSeenSecret = false;
  /** What the function was told, so that another run can be told the same. */
  now?: number;
  #children?: number;
  readonly #original: FunctionDefinition;
  readonly #decoy?: Decoy;

  constructor(original: FunctionDefinition, decoy?: Decoy) {
    this.#original = original;
    this.#decoy = decoy;
    this.fn = { ...original, reconcile: (context) => this.#reconcile(context) };
  }

  /** Call it once `fn` has run. `render` must run its argument in the same way. */
  async exposure(render: Render): Promise<Exposure> {
    if (!this.hasSeenSecret) return { harmless: this.lines, revealing: new Set(), isBlind: false };
    const harmless = new Set<string>();
    let isBlind = true;
    for (const decoy of [unrelated, lookalike]) {
      const trial = new Recording(this.#original, decoy);
      // A failure only leaves more to be masked.
      await render(trial.fn).catch(() => {});
      for (const line of trial.lines) harmless.add(line);
      isBlind &&= (trial.#children ?? 0) < (this.#children ?? 0);
      if (trial.#children !== undefined && trial.#children === this.#children) break;
    }
    return { harmless, revealing: new Set([...this.lines].filter((line) => !harmless.has(line))), isBlind };
  }

  async #reconcile(context: Context): Promise<Awaited<ReturnType<FunctionDefinition['reconcile']>>> {
    const { parent, get, list, live, once } = context;
    this.now = context.now.getTime();
    try {
      const result = await this.#original.reconcile({
        ...context,
        parent: this.#handOver(parent),
        get: (...given) => get(...given).then((found) => found && this.#handOver(found)),
        list: (...given) => list(...given).then((found) => found.map((object) => this.#handOver(object))),
        live: (...given) => live(...given).then((found) => found.map((object) => this.#handOver(object))),
        once: (...given) => once(...given).then((values) => this.#handOverValues(values, 'utf8')),
      });
      this.#children = Array.isArray(result?.children) ? result.children.filter(Boolean).length : undefined;
      this.#note(result);
      return result;
    } catch (error) {
      this.#note(messageOf(error));
      throw error;
    }
  }

  #handOver<Given extends KubeObject>(object: Given): Given {
    if (!isSecret(object)) return object;
    const data = this.#handOverValues((object.data ?? {}) as Record<string, string>, 'base64');
    return this.#decoy ? { ...object, data } : object;
  }

  #handOverValues(values: Record<string, string>, encoding: BufferEncoding): Record<string, string> {
    this.hasSeenSecret = true;
    const decoy = this.#decoy;
    if (!decoy) return values;
    const replace = (value: string): string =>
      value && Buffer.from(decoy(Buffer.from(value, encoding).toString())).toString(encoding);
    return Object.fromEntries(Object.entries(values).map(([key, value]) => [key, replace(value)]));
  }

  #note(result: unknown): void {
    // A set goes on to what is added while it is walked, and ends on a cycle.
    const values = new Set([result]);
    for (const value of values) {
      if (typeof value === 'string' || typeof value === 'number')
        for (const line of String(value).split('\n')) this.lines.add(line);
      else if (Array.isArray(value)) for (const item of value) values.add(item);
      else if (value instanceof Error) values.add(value.message);
      else if (isRecord(value) && typeof value.toJSON === 'function') values.add(value.toJSON());
      else if (isRecord(value)) for (const item of Object.entries(value).flat()) values.add(item);
    }
  }
}
