// The API server prunes what a schema does not name. Helm, kubectl and GitOps tools apply an older CRD without asking,
// so the server is told to refuse one that lacks a field. The policy is the same in every release, and outlives them.
import { NEVER_PRUNED } from '../../definition/crd.ts';
import { kubectl } from '../../kube/kubectl.ts';
import { groupOf, type KubeObject } from '../../kube/objects.ts';
import { CRD } from '../installed-kinds.ts';
import { boundPolicy } from './policy.ts';

export const KEEPS_UNKNOWN = 'x-kubernetes-preserve-unknown-fields';

/** Set by a user on a CRD, to its generation. It lets one change through, since that change ends the generation. */
const ALLOW_LOSS_ANNOTATION = 'stillpoint.dev/allow-loss';

export const isLossAllowed = ({ metadata }: KubeObject): boolean =>
  metadata.annotations?.[ALLOW_LOSS_ANNOTATION] === String(metadata.generation);

/** The CRD's generation completes it. */
export const allowLossCommand = (name: string): string =>
  kubectl('annotate', { ...CRD, name }, '--overwrite', `${ALLOW_LOSS_ANNOTATION}=`);

/**
 * CEL has no recursion, so each level of a schema is spelt out. A change below the last counts as a loss. The server's
 * time to compile the policy grows with the square of this.
 */
const DEPTH = 16;

// In the CEL below, `f` is a field: `was` is its old schema, `is` its new one or null, and `at` its path.
const field = (was: string, is: string, at: string): string => `{'was': ${was}, 'is': ${is}, 'at': dyn(${at})}`;

const IS_OPEN = 'variables.open in f.is';
const IS_MAP = 'has(f.is.additionalProperties)';
const IS_LOST = `f.is == null || variables.open in f.was && !(${IS_OPEN} || ${IS_MAP})`;

/** What is not declared is kept as it was by an open schema, and lost by any other. */
const undeclared = (was: string): string => `${IS_OPEN} ? ${was} : dyn(null)`;

const PROPERTY = field(
  'f.was.properties[k]',
  'has(f.is.properties) && k in f.is.properties ? f.is.properties[k] : ' +
    `${IS_MAP} ? f.is.additionalProperties : ${undeclared('f.was.properties[k]')}`,
  "f.at + '.' + k",
);
const ELEMENT = field('f.was[k]', `k in f.is ? f.is[k] : ${undeclared('f.was[k]')}`, "f.at + '[]'");
const MEMBERS = `(has(f.was.properties) ? f.was.properties.map(k, ${PROPERTY}) : variables.elements.map(k, k in f.was, ${ELEMENT}))`;

/** The paths that are lost among `fields` and below them, each after a space. */
function lostAmong(fields: string, depth: number): string {
  const lost = "' ' + f.at";
  const differing = depth === 0 ? lost : `${IS_LOST} ? ${lost} :\n${lostAmong(MEMBERS, depth - 1)}`;
  return `${fields}.map(f, f.was == f.is ? '' : ${differing}).join('')`;
}

const partOf = (version: string): string => `${version}.schema.openAPIV3Schema.?properties[?k].orValue(dyn(null))`;
const PARTS = `['spec', 'status'].map(k, ${partOf('old')} != null, ${field(partOf('old'), partOf('new'), 'k')})`;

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
        { name: 'elements', expression: "['items', 'additionalProperties']" },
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
