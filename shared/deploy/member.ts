// What an installation remembers of each operator, so that one can be deployed or removed without the others' files.
import type { FunctionDefinition } from '../definition/definition.ts';
import type { OperatorDefinition } from '../definition/operator.ts';
import { messageOf, UsageError } from '../kube/errors.ts';
import { canonicalJson } from '../kube/json.ts';
import { describe, type KubeObject, refOf, type TypeRef } from '../kube/objects.ts';
import type { Installation } from './installation.ts';
import type { Target } from './operator-pod.ts';
import { type WatcherNeeds, watcherNeedsOf } from './watcher-pod.ts';
import { fewestWatches, type Watch, watchesOf } from './watches.ts';

/** On the operator's ServiceAccount. Later releases read it, so fields may only be added. */
const MEMBER_ANNOTATION = 'stillpoint.dev/member';

export interface MemberFunction {
  name: string;
  parent: TypeRef & { own: boolean; namespaced: boolean };
}

/** Its `parent` is that of its first function. */
export interface Member extends MemberFunction, Pick<Installation, 'watchNamespaces' | 'broker' | 'source'> {
  /** What it needs of the shared sources. */
  watches: Watch[];
  /** What it needs of our own watcher, if anything. */
  watcher?: WatcherNeeds;
  /** Left out for a lone function. */
  functions?: MemberFunction[];
  /** Left out if Knative sends it events. */
  target?: 'kubernetes';
}

export const functionsIn = (member: Member): MemberFunction[] => member.functions ?? [member];

export const usesKnative = ({ target }: { target?: Target }): boolean => target !== 'kubernetes';

export function memberOf(
  operator: OperatorDefinition,
  { watchNamespaces, broker, source }: Installation,
  target?: Target,
  image?: string,
): Member {
  const { name, functions } = operator;
  const [first] = functions;
  if (!first) throw new Error(`${name} has no function, and so is no member.`);
  const isLone = functions.length === 1 && first.name === name;
  return {
    ...memberFunctionOf(first),
    name,
    watchNamespaces,
    broker,
    source,
    watcher: image && usesKnative({ target }) ? watcherNeedsOf(operator, image, source) : undefined,
    ...(!isLone && { functions: functions.map(memberFunctionOf) }),
    ...(target === 'kubernetes' ? { target, watches: [] } : { watches: fewestWatches(functions.flatMap(watchesOf)) }),
  };
}

const memberFunctionOf = ({
  name,
  resource: { apiVersion, kind, own, namespaced },
}: FunctionDefinition): MemberFunction => ({
  name,
  parent: { apiVersion, kind, own, namespaced },
});

export const memberAnnotations = (member: Member): Record<string, string> => ({
  [MEMBER_ANNOTATION]: canonicalJson(member),
});

export function recordedMember(object: KubeObject): Member | undefined {
  const text = object.metadata.annotations?.[MEMBER_ANNOTATION];
  try {
    return text === undefined ? undefined : JSON.parse(text);
  } catch (error) {
    throw new UsageError(
      `${describe(refOf(object))} has a damaged ${MEMBER_ANNOTATION} annotation (${messageOf(error)}). ` +
        'Remove the annotation and deploy that function again.',
    );
  }
}
