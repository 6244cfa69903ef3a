// What an exploration has not looked at. Each is named in the result, with the reason.
import { valueAt } from '../../kube/json.ts';
import type { Subject } from './runs/lab.ts';
import { hasHooks } from './runs/run.ts';
import { type Ending, OUTSIDE } from './runs/story.ts';

/** A sentence for each list that has names. */
export const listed = (lists: [why: string, names: readonly string[]][]): string[] =>
  lists.flatMap(([why, names]) => (names.length > 0 ? `${why}: ${names.join(', ')}.` : []));

/** @param explored The names of the functions that have a sample of their own. */
export function gapsOfOperator({ operator, fn, sample, outside }: Subject, explored: readonly string[]): string[] {
  const { resource } = fn;
  const others = operator.functions.filter(({ name }) => name !== fn.name && !explored.includes(name));
  return [
    !resource.own && `${sample.kind} is someone else's kind and has no schema here, so the sample was not varied.`,
    operator.functions.some(hasHooks) &&
      !outside &&
      'What the hooks do outside the cluster was not compared. Give exploreFunction the option `outside`.',
    ...listed([
      [
        'The specs of these kinds were not varied. Explore a sample of each',
        others.map(({ resource }) => resource.kind),
      ],
      ['No spec was made in these versions', resource.own ? Object.keys(resource.versions) : []],
      ['No objects were made for these webhooks', operator.webhooks.map(({ name }) => name)],
    ]),
  ].filter((gap) => gap !== false);
}

/** From how the sample itself ends. */
export function gapsOfSample({ outside }: Subject, { state, message, parts, deletion }: Ending): string[] {
  if (state === 'waiting')
    return [`The sample waits, so only errors were looked for. Give it what it needs in \`objects\`. ${message}`];
  return [
    !!outside &&
      valueAt(parts, [OUTSIDE]) === undefined &&
      '`outside` returned nothing for the sample. It must look under the namespace and name that it is given.',
    deletion?.isGone === false &&
      `The sample did not go when it was deleted, so \`finalize\` was not seen to its end. ${deletion.message}`,
  ].filter((gap) => gap !== false);
}
