// The API server prunes what a schema does not name. Helm, kubectl and GitOps tools apply an older CRD without asking,
// so the server is told to refuse one that lacks a field. The policy is the same in every release, and outlives them.
import { NEVER_PRUNED } from '../../definition/crd.ts';
import { kubectl } from '../../kube/kubectl.ts';
import { groupOf, type KubeObject } from '../../kube/objects.ts';
import { CRD } from '../kinds.ts';
import { boundPolicy } from './policy.ts';

export const KEEPS_UNKNOWN = 'x-kubernetes-preserve-unknown-fields';

/** Set by a user on a CRD, to its generation. It lets one change through, since that change ends the generation. */
const ALLOW_LOSS_ANNOTATION = 'stillpoint.dev/allow-loss';

export const isLossAllowed = ({ metadata }: KubeObject): boolean =>
  metadata.annotations?.[ALLOW_LOSS_ANNOTATION] === String(metadata.generation);

/** The CRD's generation completes it. */
export const allowLossCommand = (name: string): string =>
  kubectl('annotate', { ...CRD, name }, '--overwrite', `${ALLOW_LOSS_ANNOTATION}=`);

/** CEL has no recursion, so each level of a schema is spelt out. A change below the last counts as a loss. */
const DEPTH = 16;

// `f` is a field: its old schema, its new one or null, and its path.
const IS_LOST = `f[1] == null || variables.open in f[0] && !(variables.open in f[1] || variables.each in f[1])`;
const MEMBERS =
  `(has(f[0].properties) ? f[0].properties.map(k, [f[0].properties[k], ` +
  `f[1].?properties[?k].orValue(f[1][?variables.each].orValue(dyn(null))), dyn(f[2] + '.' + k)]) : ` +
  `['items', variables.each].map(k, k in f[0], [f[0][k], f[1][?k].orValue(dyn(null)), dyn(f[2] + '[]')]))` +
  `.filter(m, m[1] != null || !(variables.open in f[1]))`;

/** The paths that are lost among `fields` and below them, each after a space. */
function lostAmong(fields: string, depth: number): string {
  const lost = "' ' + f[2]";
  const differing = depth === 0 ? lost : `${IS_LOST} ? ${lost} :\n${lostAmong(MEMBERS, depth - 1)}`;
  return `${fields}.map(f, f[0] == f[1] ? '' : ${differing}).join('')`;
}

const partOf = (version: string): string => `${version}.schema.openAPIV3Schema.?properties[?k].orValue(dyn(null))`;
const PARTS = `['spec', 'status'].map(k, ${partOf('old')} != null, [${partOf('old')}, ${partOf('new')}, dyn(k)])`;

// The server itself refuses to lose a whole version that is stored.
const LOST =
  `dyn(oldObject).spec.versions.map(old, old.name in oldObject.status.storedVersions, ` +
  `dyn(object).spec.versions.map(new, new.name == old.name,\n${lostAmong(PARTS, DEPTH)}).join('')).join('')`;

export function keepFieldsPolicy(crdName: string): KubeObject[] {
  const allowed = `oldObject.metadata.?annotations[?'${ALLOW_LOSS_ANNOTATION}'].orValue('')`;
  const generation = 'string(oldObject.metadata.generation)';
  const advice =
    '. To go back to an older release, run its image with the CRD that is installed. ' +
    `If the loss is meant, first run: ${allowLossCommand(crdName)}`;
  return boundPolicy(
    { name: `keep-fields.${crdName}`, annotations: NEVER_PRUNED },
    [
      {
        apiGroups: [groupOf(CRD)],
        resources: ['customresourcedefinitions'],
        operations: ['UPDATE'],
        resourceNames: [crdName],
      },
    ],
    {
      matchConditions: [
        { name: 'changed', expression: 'object.spec.versions != oldObject.spec.versions' },
        { name: 'not-allowed', expression: `${allowed} != ${generation}` },
      ],
      variables: [
        { name: 'open', expression: `'${KEEPS_UNKNOWN}'` },
        { name: 'each', expression: "'additionalProperties'" },
        { name: 'lost', expression: LOST },
        // The server drops a message that is too long.
        {
          name: 'named',
          expression: "variables.lost.size() > 1000 ? variables.lost.substring(0, 1000) + '…' : variables.lost",
        },
      ],
      validations: [
        {
          expression: "variables.lost == ''",
          messageExpression: `'Resources would lose what they have stored in' + variables.named + ${JSON.stringify(advice)} + ${generation}`,
        },
      ],
    },
  );
}
