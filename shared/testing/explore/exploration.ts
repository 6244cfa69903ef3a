// One exploration, from the sample to the shortest failing case.
import { redact } from '../../apply/secrets.ts';
import { hasCode, UsageError } from '../../kube/errors.ts';
import { canonicalJson, valueAt } from '../../kube/json.ts';
import { describe, type KubeObject, refOf } from '../../kube/objects.ts';
import { inParallel } from '../../kube/parallel.ts';
import { remembered } from '../../kube/remembered.ts';
import { type Case, casesOf, forbidsHistory, simplerThan, storyOf } from './cases.ts';
import { verdictOnField } from './fields.ts';
import { gapsOfOperator, gapsOfSample, listed } from './gaps.ts';
import { type Finding, Judge } from './judge.ts';
import { deadFields, ExplorationError, failureOf } from './report.ts';
import type { Lab } from './runs/lab.ts';
import { hasHooks, isRejected } from './runs/run.ts';
import { Runner } from './runs/runner.ts';
import { type Crash, OUTSIDE, UNREADABLE } from './runs/story.ts';
import { type Catalogue, type Edit, edited, isWithin, overlaps } from './specs/edits.ts';
import { type Survey, survey } from './survey.ts';

export interface Settings {
  seed: number;
  cases: number;
  ignore: readonly string[];
  /** The names of the operator's functions that are explored beside this one. */
  beside: readonly string[];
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

export class Exploration {
  readonly #lab: Lab;
  readonly #settings: Settings;
  readonly #catalogue: Catalogue;
  readonly #runner: Runner;
  readonly #judge: Judge;
  readonly #validity = new Map<string, Promise<boolean>>();
  readonly #unexplored: string[] = [];
  /** Their values are hidden in all that is told. The sample's show which parts of its spec are secret. */
  readonly #secrets: KubeObject[];

  constructor(lab: Lab, catalogue: Catalogue, settings: Settings) {
    this.#lab = lab;
    this.#settings = settings;
    this.#catalogue = catalogue;
    this.#secrets = [...lab.secrets];
    this.#runner = new Runner(lab);
    this.#judge = new Judge(this.#runner, lab.sample.spec, catalogue.guesses);
  }

  async run(): Promise<Explored> {
    const { fn, sample } = this.#lab;
    const { seed } = this.#settings;
    const { edits: all, sticky } = this.#catalogue;
    const isValid = await Promise.all(all.map((edit) => this.#parses(edited(sample.spec, [edit]))));
    const edits = all.filter((_, index) => isValid[index]);
    const { silent, suspects } = await this.#survey(edits);

    const isSticky = ({ field }: Edit): boolean => sticky.some((name) => overlaps(field, name));
    const moving = edits.filter((edit) => !isSticky(edit));
    const material = { seed, sample: sample.spec, edits, moving, suspects };
    // A field that throws is better reported as that.
    if (suspects.length === 0) await this.#checkFields(silent, edits, 1);
    const { done, finding } = await this.#runCases(
      casesOf({ ...material, isValid: this.#isValid, crashesIn: (specs) => this.#crashesIn(specs) }),
    );
    if (finding) {
      const failure = failureOf(await this.#shrunk(finding, isSticky), sample.spec, this.#secrets);
      throw new ExplorationError(fn.name, failure, seed, done.length);
    }
    if (suspects.length > 0) await this.#checkFields(silent, edits, done.length);

    const { hints, doubts } = this.#judge.remarks;
    return {
      cases: done.length,
      seed,
      hints: [...hints]
        .map(([field, message]) => `${field} takes a value that only the API server refuses. ${this.#hide(message)}`)
        .sort(),
      unexplored: [
        ...gapsOfOperator(this.#lab, this.#settings.beside),
        ...(await this.#gapsInFields(edits, done)),
        ...this.#unexplored,
        ...[...doubts].map(([why, message]) => `${why}. ${this.#hide(message)}`).sort(),
      ],
    };
  }

  #hide(message: string): string {
    return redact(message, this.#secrets);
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
    const ending = await this.#runner.play({ steps: [{ spec: sample.spec }] }, async (parent) => {
      found = await survey(this.#lab, parent, edits, fields, seed);
    });
    this.#secrets.push(...ending.secrets);
    const refuse = (why: string): never => {
      throw new UsageError(`${describe(refOf(sample))} cannot be explored, because ${this.#hide(why)}`);
    };
    const { state, message, parts } = ending;
    const unreadable = valueAt(parts, [OUTSIDE, UNREADABLE]);
    if (state === 'refused' || state === 'unknown') refuse(`it does not become Synced. ${message}`);
    if (state === 'synced' && unreadable !== undefined) refuse(`\`outside\` fails for it: ${unreadable}`);
    this.#unexplored.push(...gapsOfSample(this.#lab, { ...ending, message: this.#hide(message) }));
    if (found.hasHung) this.#unexplored.push('Whether every field counts is not known: a reconcile ran out of time.');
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
    const { writes } = await this.#runner.recall(storyOf({ oracle: 'Errors', specs }, this.#lab.sample.spec));
    const moments = this.#lab.operator.functions.some(hasHooks) ? (['before', 'after'] as const) : (['after'] as const);
    return writes.flatMap((_, index) => moments.map((when) => ({ write: index + 1, when })));
  }

  async #shrunk(first: Finding, isSticky: (edit: Edit) => boolean): Promise<Finding> {
    const isAllowed = async (candidate: Case): Promise<boolean> => {
      const { specs } = candidate;
      const changesSticky = specs
        .flat()
        .some((edit) => isSticky(edit) && !specs.every((edits) => edits.includes(edit)));
      if (changesSticky && forbidsHistory(candidate)) return false;
      return (await Promise.all(specs.map((edits) => this.#isValid(edited(this.#lab.sample.spec, edits))))).every(
        Boolean,
      );
    };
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

  async #gapsInFields(edits: Edit[], done: Case[]): Promise<string[]> {
    const { sample } = this.#lab;
    const { leaves, barren } = this.#catalogue;
    const reached = new Set(done.flatMap(({ specs }) => specs.flat().map(({ field }) => field)));
    const missed = leaves.filter((field) => !barren.includes(field) && !reached.has(field));
    const canChange = async (field: string): Promise<boolean> => {
      for (const edit of edits)
        if (edit.field === field && (await this.#isValid(edited(sample.spec, [edit])))) return true;
      return false;
    };
    const changeable = await inParallel(missed, canChange, LANES);
    return listed([
      ['No value could be made for these. Give them .meta({ examples })', barren],
      ['No change to only one of these is valid', missed.filter((_, index) => !changeable[index])],
      ['More cases are needed to reach these', missed.filter((_, index) => changeable[index])],
      ['These are sticky, so "No history" and "Recovery" did not change them', this.#catalogue.sticky],
    ]);
  }
}
