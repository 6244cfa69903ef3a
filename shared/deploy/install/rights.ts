// Finds every right that the user lacks before anything is written, rather than the first one halfway through.
import type { PolicyRule } from '../../definition/definition.ts';
import type { KubeClient } from '../../kube/client.ts';
import { UsageError } from '../../kube/errors.ts';
import { canonicalJson, valueAt } from '../../kube/json.ts';
import { groupOf, type KubeObject } from '../../kube/objects.ts';

interface Right {
  verb: string;
  group: string;
  resource: string;
  subresource?: string;
  namespace?: string;
  name?: string;
}

const REVIEWS = '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews';
const MOST_LISTED = 20;

export async function requireRights(
  client: KubeClient,
  { applied, deleted }: { applied: readonly KubeObject[]; deleted: readonly KubeObject[] },
): Promise<void> {
  const answers = new Map<string, Promise<boolean>>();
  const isAllowed = (right: Right): Promise<boolean> => {
    const key = canonicalJson(right);
    const answer = answers.get(key) ?? review(client, right);
    answers.set(key, answer);
    return answer;
  };
  const lacking = async (rights: Right[]): Promise<Right[]> => {
    const allowed = await Promise.all(rights.map(isAllowed));
    return rights.filter((_, index) => !allowed[index]);
  };
  const lackingOn = async (object: KubeObject, verbs: string[]): Promise<Right[]> => {
    const { plural: resource } = await client.resolve(object);
    return lacking(
      verbs.map((verb) => ({ verb, group: groupOf(object), resource, namespace: object.metadata.namespace })),
    );
  };
  // Kubernetes lets a user grant only the rights that they hold, unless they may escalate and bind.
  const lackingToGrant = async (role: KubeObject): Promise<Right[]> =>
    (await lackingOn(role, ['escalate', 'bind'])).length > 0 ? lacking(rightsIn(role)) : [];

  const missing = await Promise.all([
    ...applied.map((object) => lackingOn(object, ['get', 'create', 'patch'])),
    ...applied.filter((object) => 'rules' in object).map(lackingToGrant),
    ...deleted.map((object) => lackingOn(object, ['delete'])),
  ]);
  if (missing.flat().length > 0) throw new UsageError(describeMissing(missing.flat()));
}

async function review(client: KubeClient, resourceAttributes: Right): Promise<boolean> {
  const body = { spec: { resourceAttributes } };
  const answer = await client.request({ method: 'POST', path: REVIEWS, body, purpose: 'check your rights' });
  return valueAt(answer, ['status', 'allowed']) === true;
}

const rightsIn = ({ rules, metadata: { namespace } }: KubeObject): Right[] =>
  (rules as PolicyRule[]).flatMap(({ apiGroups, resources, verbs, resourceNames = [undefined] }) =>
    apiGroups.flatMap((group) =>
      resources.flatMap((path) => {
        const [resource = '', subresource] = path.split('/');
        return verbs.flatMap((verb) =>
          resourceNames.map((name) => ({ verb, group, resource, subresource, namespace, name })),
        );
      }),
    ),
  );

function describeMissing(rights: Right[]): string {
  const verbsByTarget = new Map<string, Set<string>>();
  for (const { verb, group, resource, subresource, namespace } of rights) {
    const place = namespace ? `in ${namespace}` : 'cluster-wide';
    const target = `${resource}${group && `.${group}`}${subresource ? `/${subresource}` : ''} ${place}`;
    verbsByTarget.set(target, (verbsByTarget.get(target) ?? new Set<string>()).add(verb));
  }
  const lines = [...verbsByTarget].map(([target, verbs]) => `  ${[...verbs].join(', ')} on ${target}`);
  return [
    'You lack rights that this takes, so nothing was changed. Granting a right takes holding it.',
    ...lines.slice(0, MOST_LISTED),
    ...(lines.length > MOST_LISTED ? [`  and ${lines.length - MOST_LISTED} more`] : []),
  ].join('\n');
}
