// Calls `reconcile` with many specs beside one parent at rest, and writes nothing. That is a hundred times cheaper than a
// case. It settles that most fields count, and finds specs that are worth a case.
import { isEmpty } from '../../apply/diff.ts';
import { digest } from '../../apply/digest.ts';
import { isPermanent } from '../../definition/permanent-error.ts';
import type { KubeClient } from '../../kube/client.ts';
import { messageOf } from '../../kube/errors.ts';
import { canonicalJson } from '../../kube/json.ts';
import { type LiveObject, refOf } from '../../kube/objects.ts';
import { remembered } from '../../kube/remembered.ts';
import { dueOf } from '../../reconcile/parent/ledger.ts';
import { ledgerOf } from '../../reconcile/parent/parent-kind.ts';
import { renderLive } from '../../reconcile/preview.ts';
import { conditionFor } from '../../reconcile/status/conditions.ts';
import { answerOf } from '../faults.ts';
import { InterceptedClient } from './runs/intercepted-client.ts';
import type { Lab } from './runs/lab.ts';
import { Chance } from './specs/chance.ts';
import { type Edit, edited, withPlaceFor } from './specs/edits.ts';

export interface Survey {
  /** The fields that changed no answer. */
  silent: string[];
  /** Specs for which `reconcile` threw. */
  suspects: Edit[][];
  /** A call hung. Many more would, each for the whole timeout, so it went no further. */
  hasHung?: boolean;
}

interface Answer {
  digest: string;
  hasThrown?: boolean;
}

const MOST_SINGLES = 100;
const COMBINATIONS = 60;
const MOST_NEIGHBOURS = 80;
const VALUES_IN_CONTEXT = 2;
const MOST_SUSPECTS = 5;

export async function survey(
  lab: Lab,
  parent: LiveObject,
  edits: Edit[],
  fields: string[],
  seed: number,
): Promise<Survey> {
  const { fn, sample, startedAt } = lab;
  const client = readingOnce(lab.account);
  const answers = new Map<string, Promise<Answer | undefined>>();
  let hasHung = false;
  const answerTo = (spec: unknown, now: number): Promise<Answer | undefined> =>
    remembered(answers, digest([spec, now]), async () => {
      if (hasHung || !fn.resource.own || !(await fn.resource.spec.safeParseAsync(spec)).success) return undefined;
      return renderLive(fn, client, { ...parent, spec }, now).then(
        (desired) => {
          const orders = [desired.children.map(({ options }) => options), desired.deletions?.map(refOf)];
          return { digest: digest([[...answerOf(desired)], orders]) };
        },
        (error: unknown) => {
          hasHung ||= conditionFor(error, []).reason === 'Timeout';
          return { digest: messageOf(error), hasThrown: !isPermanent(error) };
        },
      );
    });

  const chance = new Chance(seed, 'survey');
  const combinations = Array.from({ length: edits.length > 1 ? COMBINATIONS : 0 }, () => chance.some(edits, 2, 6));
  const suspects: Edit[][] = [];
  // Code throws most often on what is empty or missing.
  const singles = chance.shuffled(edits).sort((a, b) => Number(isEmpty(b.value)) - Number(isEmpty(a.value)));
  for (const each of [...singles.slice(0, MOST_SINGLES).map((edit) => [edit]), ...combinations]) {
    if (suspects.length < MOST_SUSPECTS && (await answerTo(edited(sample.spec, each), startedAt))?.hasThrown)
      suspects.push(each);
  }

  // What a function does on a schedule shows only when its time has come.
  const moments = [startedAt, dueOf(ledgerOf(fn, parent))].filter(Number.isFinite);
  async function counts(field: string): Promise<boolean> {
    const own = edits.filter((edit) => edit.field === field);
    const neighbours = neighboursFirst(edits, field).slice(0, MOST_NEIGHBOURS);
    const contexts = [...neighbours.map((edit) => [edit]), ...combinations];
    const trials = [
      ...own.map((edit) => ({ base: sample.spec, edit })),
      ...contexts.flatMap((context) =>
        chance
          .shuffled(own)
          .slice(0, VALUES_IN_CONTEXT)
          .map((edit) => ({ base: edited(sample.spec, context), edit })),
      ),
    ];
    for (const { base, edit } of trials) {
      for (const now of moments) {
        const before = await answerTo(withPlaceFor(base, edit), now);
        const after = before && (await answerTo(edited(base, [edit]), now));
        if (before && after && before.digest !== after.digest) return true;
      }
    }
    return false;
  }
  const silent: string[] = [];
  for (const field of fields) if (!(await counts(field))) silent.push(field);
  return { silent: hasHung ? [] : silent, suspects, hasHung };
}

/** The edits of other fields. One that counts only beside another is usually near it, and switched by it. */
export function neighboursFirst(edits: Edit[], field: string): Edit[] {
  const steps = field.split('.');
  const nearness = (edit: Edit): number =>
    edit.field.split('.').findIndex((step, index) => step !== steps[index]) * 2 +
    Number(typeof edit.value === 'boolean');
  return edits.filter((edit) => edit.field !== field).sort((a, b) => nearness(b) - nearness(a));
}

function readingOnce(client: KubeClient): KubeClient {
  const answers = new Map<string, Promise<unknown>>();
  const once = async <Value>(query: unknown, send: () => Promise<Value>): Promise<Value> =>
    structuredClone((await remembered(answers, canonicalJson(query), send)) as Value);
  return new InterceptedClient(client, { get: once, list: once, write: (_ref, send) => send() });
}
