// The settings of a pod that several functions share.
import { sameJson } from '../kube/json.ts';
import { DEFAULT_ROLLOUT } from './check-settings.ts';
import { refuse } from './checks.ts';
import type { FunctionDefinition, Settings } from './definition.ts';

const ADVICE = "Make them agree, or give it in the operator's settings.";

/** Lists are joined. For all else, the operator's value holds, or else the one on which its functions agree. */
export function combinedSettings(functions: readonly FunctionDefinition[], given: Partial<Settings>): Settings {
  const all = [given, ...functions.map(({ settings }) => settings)];
  const highest = (key: 'timeoutMs' | 'concurrency' | 'minScale'): number =>
    given[key] ?? Math.max(...functions.map(({ settings }) => settings[key]));

  function agreed<Value>(label: string, pick: (settings: Partial<Settings>) => Value | undefined): Value | undefined {
    if (pick(given) !== undefined) return pick(given);
    const [first, ...others] = functions.filter(({ settings }) => pick(settings) !== undefined);
    const other = others.find(({ settings }) => first && !sameJson(pick(settings), pick(first.settings)));
    // The values may be secret, so they are not shown.
    if (other) refuse(`settings.${label}`, `differs in ${first?.name} and ${other.name}, which share a pod. ${ADVICE}`);
    return first && pick(first.settings);
  }

  function merged<Value>(
    label: string,
    entriesOf: (settings: Partial<Settings>) => Readonly<Record<string, Value>> | undefined,
  ): Record<string, Value> {
    const keys = all.flatMap((settings) => Object.keys(entriesOf(settings) ?? {}));
    return Object.fromEntries(
      keys.map((key) => [key, agreed(`${label}.${key}`, (each) => entriesOf(each)?.[key]) as Value]),
    );
  }

  const joined = <Item>(pick: (settings: Partial<Settings>) => readonly Item[] | undefined): Item[] =>
    all
      .flatMap((settings) => pick(settings) ?? [])
      .filter((item, index, items) => items.findIndex((other) => sameJson(item, other)) === index);

  return {
    timeoutMs: highest('timeoutMs'),
    concurrency: highest('concurrency'),
    minScale: highest('minScale'),
    // Each function goes by its own.
    rollout: given.rollout ?? DEFAULT_ROLLOUT,
    maxScale: agreed('maxScale', (each) => each.maxScale),
    resources: agreed('resources', (each) => each.resources),
    affinity: agreed('affinity', (each) => each.affinity),
    env: merged('env', (each) => each.env),
    accountAnnotations: merged('accountAnnotations', (each) => each.accountAnnotations),
    nodeSelector: merged('nodeSelector', (each) => each.nodeSelector),
    volumes: Object.values(merged('volumes', (each) => keyedBy('name', each.volumes))),
    volumeMounts: Object.values(merged('volumeMounts', (each) => keyedBy('mountPath', each.volumeMounts))),
    secrets: joined((each) => each.secrets),
    imagePullSecrets: joined((each) => each.imagePullSecrets),
    tolerations: joined((each) => each.tolerations),
  };
}

const keyedBy = <Item>(key: keyof Item, items: readonly Item[] = []): Record<string, Item> =>
  Object.fromEntries(items.map((item) => [item[key], item]));
