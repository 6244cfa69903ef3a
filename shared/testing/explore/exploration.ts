// One exploration, from the sample to the shortest failing case.
import { hasCode, UsageError } from '../../kube/errors.ts';
import { canonicalJson } from '../../kube/json.ts';
import { describe, refOf } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { remembered } from '../../kube/remembered.ts';
import { type Case, casesOf, simplerThan, storyOf } from './cases.ts';
import { verdictOnField } from './fields.ts';
import { type Finding, Judge } from './judge.ts';
import { deadFields, ExplorationError, failureOf } from './report.ts';
import type { Lab } from './runs/lab.ts';
import { hasHooks, isRejected } from './runs/run.ts';
import { Runner } from './runs/runner.ts';
import type { Crash } from './runs/story.ts';
import { type Catalogue, catalogueOf, type Edit, edited, isWithin } from './specs/edits.ts';
import { type Survey, survey } from './survey.ts';

export interface Settings {
  seed: number;
  cases: number;
  ignore: readonly string[];
  onProgress?(done: number): void;
}

export interface Explored {
  /** How many were run. It is fewer than were asked for only if the schema allows no more. */
  cases: number;
  seed: number;
  /** Values that the schema allows, and only the API server refuses. */
  hints: string[];
  /** What was not looked at, each with the reason. */
  unexplored: string[];
}

const LANES = 8;
const MOST_SHRINK_ATTEMPTS = 80;
const NOTHING: Catalogue = { edits: [], leaves: [], barren: [], sticky: [], guesses: new Set() };

export class Exploration {
  readonly #lab: Lab;
  readonly #settings: Settings;
  readonly #catalogue: Catalogue;
  readonly #runner: Runner;
  readonly #judge: Judge;
  readonly #validity = new Map<string, Promise<boolean>>();
  readonly #unexplored: string[] = [];

  constructor(lab: Lab, settings: Settings) {
    const { fn, sample } = lab;
    this.#lab = lab;
    this.#settings = settings;
    this.#catalogue = fn.resource.own ? catalogueOf(fn.resource.spec, sample.spec) : NOTHING;
    this.#runner = new Runner(lab);
    this.#judge = new Judge(this.#runner, sample.spec, this.#catalogue.guesses);
    for (const name of settings.ignore) {
      if (!this.#catalogue.leaves.some((field) => isWithin(field, name) || isWithin(name, field)))
        throw new UsageError(`${name} is not a field of ${sample.kind}. Write one as spec.storage.size.`);
    }
  }

  async run(): Promise<Explored> {
    const { fn, sample } = this.#lab;
    const { seed } = this.#settings;
    const { edits: all, sticky } = this.#catalogue;
    const isValid = await Promise.all(all.map((edit) => this.#parses(edited(sample.spec, [edit]))));
    const edits = all.filter((_, index) => isValid[index]);
    const { silent, suspects } = await this.#survey(edits);

    const isSticky = ({ field }: Edit): boolean =>
      sticky.some((name) => isWithin(field, name) || isWithin(name, field));
    const moving = edits.filter((edit) => !isSticky(edit));
    const material = { seed, sample: sample.spec, edits, moving, suspects };
    // A field that throws is better reported as that.
    if (suspects.length === 0) await this.#checkFields(silent, edits, 1);
    const { done, finding } = await this.#runCases(
      casesOf({ ...material, isValid: this.#isValid, crashesIn: (specs) => this.#crashesIn(specs) }),
    );
    if (finding) {
      const failure = failureOf(await this.#shrunk(finding, isSticky), sample.spec);
      throw new ExplorationError(fn.name, failure, seed, done.length);
    }
    if (suspects.length > 0) await this.#checkFields(silent, edits, done.length);

    const { hints, doubts } = this.#judge.remarks;
    return {
      cases: done.length,
      seed,
      hints: [...hints]
        .map(([field, message]) => `${field} takes a value that only the API server refuses. ${message}`)
        .sort(),
      unexplored: [
        ...(await this.#gaps(edits, done)),
        ...this.#unexplored,
        ...[...doubts].map((doubt) => doubt.join('. ')).sort(),
      ],
    };
  }

  async #parses(spec: unknown): Promise<boolean> {
    const { resource } = this.#lab.fn;
    return !resource.own || (await resource.spec.safeParseAsync(spec)).success;
  }

  /** By zod, and then by the API server, which has the CEL rules and calls `admit`. */
  readonly #isValid = (spec: unknown): Promise<boolean> =>
    remembered(this.#validity, canonicalJson(spec), async () => {
      const { fn, admin, sample } = this.#lab;
      if (!fn.resource.own) return true;
      if (!(await this.#parses(spec))) return false;
      return admin.create({ ...sample, spec }, { dryRun: true }).then(
        () => true,
        // That the name is taken, by a run, is found only after the spec has passed.
        (error: unknown) => hasCode(error, 409) || (isRejected(error) ? false : Promise.reject(error)),
      );
    });

  async #survey(edits: Edit[]): Promise<Survey> {
    const { sample } = this.#lab;
    const { seed, ignore } = this.#settings;
    const { leaves, barren } = this.#catalogue;
    const fields = leaves.filter(
      (field) =>
        edits.some((edit) => edit.field === field) &&
        !barren.includes(field) &&
        !ignore.some((name) => isWithin(field, name)),
    );
    let found: Survey = { silent: [], suspects: [] };
    const { state, message } = await this.#runner.play({ steps: [{ spec: sample.spec }] }, async (parent) => {
      found = await survey(this.#lab, parent, edits, fields, seed);
    });
    if (state === 'refused' || state === 'unknown')
      throw new UsageError(
        `${describe(refOf(sample))} cannot be explored, because it does not become Synced. ${message}`,
      );
    if (state === 'waiting')
      this.#unexplored.push(
        `The sample waits, so only errors were looked for. Give it what it needs in \`objects\`. ${message}`,
      );
    return found;
  }

  async #checkFields(silent: string[], edits: Edit[], cases: number): Promise<void> {
    const probing = { lab: this.#lab, runner: this.#runner, judge: this.#judge, edits, isValid: this.#isValid };
    const verdicts = await inParallel(
      silent,
      async (field) => ({ field, ...(await verdictOnField(probing, field)) }),
      LANES,
    );
    const dead = new Map(verdicts.flatMap((one) => (one.state === 'dead' ? [[one.field, one.tried] as const] : [])));
    if (dead.size > 0) throw new ExplorationError(this.#lab.fn.name, deadFields(dead), this.#settings.seed, cases);
    for (const one of verdicts)
      if (one.state === 'unknown') this.#unexplored.push(`Whether ${one.field} counts is not known: ${one.why}.`);
  }

  /** Up to the first that fails. That is the first in order and not in time, so that a seed always gives the same one. */
  async #runCases(source: AsyncGenerator<Case>): Promise<{ done: Case[]; finding?: Finding }> {
    const { cases, onProgress } = this.#settings;
    const done: Case[] = [];
    const findings: Finding[] = [];
    let finished = 0;
    await inParallel(
      [...Array(cases).keys()],
      async (index) => {
        const next = findings.length > 0 ? undefined : ((await source.next()).value as Case | undefined);
        if (!next) return;
        done[index] = next;
        const finding = await this.#judge.judge(next);
        if (finding) findings[index] = finding;
        onProgress?.(++finished);
      },
      // Where runs take turns, more lanes would only hold up the end.
      this.#lab.isExclusive ? 1 : LANES,
    );
    const first = findings.findIndex(Boolean);
    return first < 0 ? { done } : { done: done.slice(0, first + 1), finding: findings[first] };
  }

  async #crashesIn(specs: Edit[][]): Promise<Crash[]> {
    const { writes } = await this.#runner.recall(storyOf({ oracle: 'Crashes', specs }, this.#lab.sample.spec));
    const moments = this.#lab.operator.functions.some(hasHooks) ? (['before', 'after'] as const) : (['after'] as const);
    return writes.flatMap((_, index) => moments.map((when) => ({ write: index + 1, when })));
  }

  async #shrunk(first: Finding, isSticky: (edit: Edit) => boolean): Promise<Finding> {
    const isAllowed = async ({ specs }: Case): Promise<boolean> =>
      specs.flat().every((edit) => !isSticky(edit) || specs.every((edits) => edits.includes(edit))) &&
      (await Promise.all(specs.map((edits) => this.#isValid(edited(this.#lab.sample.spec, edits))))).every(Boolean);
    let [finding, attempts] = [first, 0];
    const firstFailing = async (candidates: Case[]): Promise<Finding | undefined> => {
      for (const candidate of candidates) {
        const found =
          attempts++ < MOST_SHRINK_ATTEMPTS && (await isAllowed(candidate)) && (await this.#judge.judge(candidate));
        if (found) return found;
      }
      return undefined;
    };
    for (let simpler: Finding | undefined = first; simpler; simpler = await firstFailing(simplerThan(finding.case)))
      finding = simpler;
    if (finding.case.crash !== 'always') return finding;
    const crashes = await this.#crashesIn(finding.case.specs);
    return (await firstFailing(crashes.map((crash) => ({ ...finding.case, crash })))) ?? finding;
  }

  async #gaps(edits: Edit[], done: Case[]): Promise<string[]> {
    const { fn, operator, sample, outside } = this.#lab;
    const { leaves, barren } = this.#catalogue;
    const reached = new Set(done.flatMap(({ specs }) => specs.flat().map(({ field }) => field)));
    const missed = leaves.filter((field) => !barren.includes(field) && !reached.has(field));
    const canChange = async (field: string): Promise<boolean> => {
      for (const edit of edits)
        if (edit.field === field && (await this.#isValid(edited(sample.spec, [edit])))) return true;
      return false;
    };
    const changeable = await inParallel(missed, canChange, LANES);
    const others = operator.functions.filter((other) => other.name !== fn.name);
    const lists: [string, readonly string[]][] = [
      ['No value could be made for these. Give them .meta({ examples })', barren],
      ['No change to only one of these is valid', missed.filter((_, index) => !changeable[index])],
      ['More cases are needed to reach these', missed.filter((_, index) => changeable[index])],
      ['These are sticky, so no parent was changed in them', this.#catalogue.sticky],
      [
        'The specs of these kinds were not varied. Explore a sample of each',
        others.map(({ resource }) => resource.kind),
      ],
    ];
    return [
      ...(fn.resource.own
        ? []
        : [`${sample.kind} is someone else's kind and has no schema here, so the sample was not varied.`]),
      ...(hasHooks(fn) && !outside ? ['What the hooks do outside the cluster was not compared. Give `outside`.'] : []),
      ...lists.flatMap(([why, names]) => (names.length > 0 ? `${why}: ${names.join(', ')}.` : [])),
    ];
  }
}
