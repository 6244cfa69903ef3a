// The oracles that compare how stories end. Nothing is a finding until it has happened again.
import { type Difference, differences } from '../../apply/diff.ts';
import { canonicalJson, isRecord, sameJson } from '../../kube/json.ts';
import { type Case, peerOf, referenceOf, storyOf } from './cases.ts';
import { Noise } from './noise.ts';
import type { Runner } from './runs/runner.ts';
import { isError } from './runs/standing.ts';
import type { Ending, Story, Tag } from './runs/story.ts';
import { type Edit, edited } from './specs/edits.ts';

export interface Finding {
  case: Case;
  ending: Ending;
  /** How it should have ended, and from that to how it did. */
  reference?: Ending;
  differences?: Difference[];
}

export interface Remarks {
  /** By field. */
  hints: Map<string, string>;
  /** Why cases told nothing, each with a message as an example. */
  doubts: Map<string, string>;
}

const REPEATS = 2;
/** Refusals that do not quote the value. */
const OF_FORMAT = /regular expression|quantit(y|ies)|illegal base64|parsing time|\*\*\*/;

/** An update that the API server refuses, it refuses by name. */
const isRefusal = ({ state }: Ending): boolean => state === 'refused' || state === 'invalid';

export class Judge {
  readonly remarks: Remarks = { hints: new Map(), doubts: new Map() };
  readonly #runner: Runner;
  readonly #sample: unknown;
  readonly #guesses: ReadonlySet<string>;
  readonly #noise = new Noise();

  constructor(runner: Runner, sample: unknown, guesses: ReadonlySet<string>) {
    this.#runner = runner;
    this.#sample = sample;
    this.#guesses = guesses;
  }

  async judge(subject: Case): Promise<Finding | undefined> {
    const error = await this.#errorOf(subject.specs.at(-1) ?? [], subject.isNeverReady);
    if (error) return error;
    if (subject.oracle === 'Errors') return this.#errorOfChange(subject);

    const [story, expected] = [storyOf(subject, this.#sample), storyOf(referenceOf(subject), this.#sample)];
    const reference = await this.#runner.recall(expected);
    if (reference.state !== 'synced')
      return (await this.#errorOfChange(referenceOf(subject))) ?? this.#doubt(reference, subject);
    const ending = await this.#runner.play(story);
    if (ending.state === 'unknown') return this.#doubt(ending, subject);
    // Where not even a new parent gets Ready, a change may rightly wait for that for ever.
    if (ending.state === 'waiting' && reference.message && subject.oracle !== 'Crashes') {
      keepOne(
        this.remarks.doubts,
        'Some changes wait for the parent to be Ready, which it never is here',
        reference.message,
      );
      return undefined;
    }
    const mayRefuse = isRefusal(ending) && (await this.#mayRefuse(subject));
    const leftOut: Tag[] = subject.oracle === 'Crashes' ? ['generated', 'aside'] : ['generated', 'aside', 'kept'];
    if (mayRefuse || !(await this.differs(expected, ending, leftOut))) return undefined;

    const isFault = await this.#unlessGeneration(subject, ending, leftOut);
    if (!this.#between(reference, ending, leftOut).some(isFault)) return undefined;

    let finding: Finding | undefined;
    for (let turn = 0; turn < REPEATS; turn++) {
      // In this order, a value that follows the real clock differs between the two references too.
      const before = await this.#runner.play({ ...expected, isPatient: true });
      const again = await this.#runner.play({ ...story, isPatient: true });
      this.#noise.learn(before.parts, (await this.#runner.play({ ...expected, isPatient: true })).parts);
      const found = this.#between(before, again, leftOut).filter(isFault);
      if (found.length === 0 || again.state !== ending.state)
        return this.#unrepeated(subject, expected, ending, leftOut);
      finding = { case: subject, ending: again, reference: before, differences: found };
    }
    return finding;
  }

  /** Whether it is more than noise that sets an ending apart from that of a story. */
  async differs(story: Story, ending: Ending, leftOut: Tag[]): Promise<boolean> {
    const reference = await this.#runner.recall(story);
    if (this.#between(reference, ending, leftOut).length === 0) return false;
    const twin = await this.#runner.play(story);
    if (twin.state === reference.state) this.#noise.learn(reference.parts, twin.parts);
    return this.#between(reference, ending, leftOut).length > 0;
  }

  /** A function may copy `metadata.generation`. A number that a parent of the same generation has too is no fault. */
  async #unlessGeneration(subject: Case, ending: Ending, leftOut: Tag[]): Promise<(found: Difference) => boolean> {
    if (subject.oracle === 'Crashes' || subject.isReplayed) return () => true;
    const peer = await this.#runner.recall(peerOf(subject, this.#sample));
    const fromPeer = this.#between(peer, ending, leftOut);
    const withoutDigits = (value: unknown): string => canonicalJson([value]).replace(/\d/g, '');
    return ({ path, before, after }) =>
      peer.state !== 'synced' ||
      withoutDigits(before) !== withoutDigits(after) ||
      fromPeer.some((other) => sameJson(other.path, path.slice(0, other.path.length)));
  }

  /** A change may be refused, but not because of a crash, nor only because a bad one came before it. */
  async #mayRefuse(subject: Case): Promise<boolean> {
    if (subject.oracle !== 'Recovery') return subject.oracle !== 'Crashes';
    return isRefusal(await this.#runner.recall(storyOf({ ...subject, oracle: 'No history' }, this.#sample)));
  }

  #between(expected: Ending, actual: Ending, leftOut: Tag[]): Difference[] {
    const counts = (name: string): boolean =>
      ![expected, actual].some(({ tags }) => leftOut.includes(tags[name] as Tag));
    const [before, after] = [expected, actual].map(({ parts }) =>
      this.#noise.masked(Object.fromEntries(Object.entries(parts).filter(([name]) => counts(name)))),
    );
    return differences(before, after);
  }

  async #errorOf(edits: Edit[], isNeverReady?: boolean): Promise<Finding | undefined> {
    const subject: Case = { oracle: 'Errors', specs: [edits], isNeverReady };
    const story = storyOf(subject, this.#sample);
    const ending = await this.#runner.recall(story);
    if (!isError(ending)) return ending.state === 'unknown' ? this.#doubt(ending, subject) : undefined;
    // Only the edits that it takes can tell whether a made-up value is to blame.
    for (const fewer of edits.length > 1 ? edits.map((_, index) => edits.toSpliced(index, 1)) : []) {
      const { state } = await this.#runner.recall({ steps: [{ spec: edited(this.#sample, fewer) }] });
      if (state === ending.state) return this.#errorOf(fewer);
    }
    const guessed = ending.state === 'invalid' ? edits.find((edit) => this.#isGuess(edit, ending.message)) : undefined;
    if (guessed) {
      keepOne(this.remarks.hints, guessed.field, ending.message);
      return undefined;
    }
    return this.#ifRepeated(subject, ending);
  }

  async #errorOfChange(subject: Case): Promise<Finding | undefined> {
    if (subject.specs.length === 1) return undefined;
    const ending = await this.#runner.recall(storyOf(subject, this.#sample));
    return isError(ending) && !isRefusal(ending) ? this.#ifRepeated(subject, ending) : this.#doubt(ending, subject);
  }

  async #ifRepeated(subject: Case, ending: Ending): Promise<Finding | undefined> {
    const again = await this.#runner.play(storyOf(subject, this.#sample));
    if (again.state === ending.state) return { case: subject, ending: again };
    keepOne(this.remarks.doubts, 'An error did not happen again', ending.message);
    return undefined;
  }

  /** Whether the API server has refused what was made up for want of a tighter schema. */
  #isGuess(edit: Edit, refusal: string): boolean {
    const changes = differences(this.#sample, edited(this.#sample, [edit]));
    const isBlamed = (text: string): boolean =>
      text === '' || refusal.toLowerCase().includes(text.toLowerCase().slice(0, 20)) || OF_FORMAT.test(refusal);
    return (
      edit.isEmbedded ||
      changes.some(({ path, before, after }) =>
        [...path, ...stringsIn(after)].some(
          (text) => this.#guesses.has(String(text)) && (typeof before === 'string' || isBlamed(String(text))),
        ),
      )
    );
  }

  #doubt({ state, message }: Ending, { specs }: Case): undefined {
    const fields = [...new Set(specs.at(-1)?.map(({ field }) => field))];
    if (state === 'unknown') keepOne(this.remarks.doubts, 'Some cases came to no end that could be judged', message);
    if (state === 'waiting' && fields.length === 1)
      keepOne(
        this.remarks.doubts,
        `With some values of ${fields[0]} the parent waits, so nothing was compared`,
        message,
      );
    return undefined;
  }

  async #unrepeated({ oracle }: Case, expected: Story, ending: Ending, leftOut: Tag[]): Promise<undefined> {
    const [difference] = this.#between(await this.#runner.recall(expected), ending, leftOut);
    if (difference)
      keepOne(
        this.remarks.doubts,
        `A difference under "${oracle}" did not last or repeat`,
        `It was in ${difference.path[0]}.`,
      );
    return undefined;
  }
}

/** Cases end in any order, and a seed must give the same words. */
function keepOne(examples: Map<string, string>, key: string, message: string): void {
  const kept = examples.get(key);
  if (kept === undefined || message < kept) examples.set(key, message);
}

function stringsIn(value: unknown): string[] {
  if (isRecord(value)) return [...Object.keys(value), ...Object.values(value).flatMap(stringsIn)];
  return Array.isArray(value) ? value.flatMap(stringsIn) : typeof value === 'string' ? [value] : [];
}
