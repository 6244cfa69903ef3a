// Turns what a function returned as `children` into objects that are ready to apply.
import { normalize } from '../../apply/normalize.ts';
import { toPlain } from '../../apply/plain.ts';
import type { Child, ChildOptions, OwnedKind } from '../../definition/definition.ts';
import {
  CHILD_LABEL,
  FUNCTION_LABEL,
  KEEP_ANNOTATION,
  PARENT_ANNOTATION,
  PARENT_LABEL,
} from '../../definition/names.ts';
import { invalidResult, isPermanent } from '../../definition/permanent-error.ts';
import { MissingKindError } from '../../kube/errors.ts';
import { isRecord, type JsonObject } from '../../kube/json.ts';
import {
  describe,
  type KubeObject,
  kindKey,
  type ObjectRef,
  type OwnerReference,
  objectKey,
  qualifiedName,
  refOf,
} from '../../kube/objects.ts';
import { RETAINED } from '../observe/child.ts';
import type { Observed } from '../observe/observe.ts';
import { nameOf, parentId } from '../parent/identity.ts';
import type { Generated } from '../parent/ledger.ts';
import { parentKindOf } from '../parent/parent-kind.ts';
import { withDependencies } from './dependencies.ts';
import type { Desired, DesiredChild, InvalidChild } from './desired.ts';
import { findKind, refFor } from './reach.ts';

const MAX_CHILDREN = 2000;
const MAX_GROUP_LENGTH = 253;

const RETAINED_KINDS = [
  '/PersistentVolumeClaim',
  '/PersistentVolume',
  '/Namespace',
  'apiextensions.k8s.io/CustomResourceDefinition',
];
const OPTIONS: (keyof ChildOptions)[] = [
  'after',
  'replaces',
  'group',
  'readyWhen',
  'retain',
  'ifLost',
  'recreate',
  'hold',
  'runOnce',
  'patch',
  'rollOnChange',
];

export async function toDesiredChildren(
  observed: Observed,
  children: unknown,
  generated: DesiredChild[],
): Promise<Pick<Desired, 'children' | 'invalid'>> {
  if (!Array.isArray(children)) throw invalidResult('`children` must be a list of objects.');
  const given = children.filter(Boolean);
  if (given.length > MAX_CHILDREN) {
    throw invalidResult(`The function returned ${given.length} children. A parent may have ${MAX_CHILDREN}.`);
  }
  const definedKinds = given.flatMap((child) =>
    child.kind === 'CustomResourceDefinition' ? child.spec?.names?.kind : [],
  );
  const all = [...generated];
  const invalid: InvalidChild[] = [];
  for (const [index, child] of given.entries()) {
    const subject = child.kind && child.metadata?.name ? `${child.kind} ${child.metadata.name}` : `children[${index}]`;
    const group = groupOf(child, subject);
    try {
      all.push(await toDesiredChild(observed, toChild(child, subject), { definedKinds }));
    } catch (error) {
      if (group === undefined || !(isPermanent(error) || error instanceof MissingKindError)) throw error;
      invalid.push({ error, group, kind: child.kind, name: child.metadata?.name });
    }
  }
  return { children: withDependencies(all, invalid), invalid };
}

function groupOf({ stillpoint }: Child, subject: string): string | undefined {
  const group = stillpoint?.group;
  if (group === undefined || (typeof group === 'string' && group.length <= MAX_GROUP_LENGTH)) return group;
  throw invalidResult(`${subject}: stillpoint.group must be a string of up to ${MAX_GROUP_LENGTH} characters.`);
}

export const toDesiredAlone = (observed: Observed, child: unknown, subject: string): Promise<DesiredChild> =>
  toDesiredChild(observed, toChild((child ?? {}) as Child, subject), {});

/** A plain copy, but for a `readyWhen` that is a function. */
function toChild(given: Child, subject: string): Child {
  const { readyWhen } = given.stillpoint ?? {};
  const named = withNames(withNames(given, 'after', subject), 'replaces', subject);
  if (typeof readyWhen !== 'function') return asChild(toPlain(named, subject), subject);
  const child = asChild(
    toPlain({ ...named, stillpoint: { ...named.stillpoint, readyWhen: undefined } }, subject),
    subject,
  );
  return { ...child, stillpoint: { ...child.stillpoint, readyWhen } };
}

/** The option may hold the objects themselves, each with options of its own, which a copy would multiply. */
function withNames(child: Child, option: 'after' | 'replaces', subject: string): Child {
  if (!child.stillpoint?.[option]) return child;
  const names = [child.stillpoint[option]].flat().flatMap((named) => {
    if (!named) return [];
    const { name, namespace } = ((named as Partial<KubeObject>).metadata ?? named) as ObjectRef;
    if (!named.kind || !name) throw invalidResult(`${subject}: stillpoint.${option} takes objects, or { kind, name }.`);
    return { kind: named.kind, name, namespace };
  });
  return { ...child, stillpoint: { ...child.stillpoint, [option]: names } };
}

function asChild(child: unknown, subject: string): Child {
  const { apiVersion, kind, metadata, stillpoint = {} } = isRecord(child) ? child : ({} as JsonObject);
  if (typeof apiVersion !== 'string' || typeof kind !== 'string' || !isRecord(metadata) || !metadata.name) {
    throw invalidResult(`${subject}${kind ? ` (${kind})` : ''} needs an apiVersion, a kind and a metadata.name.`);
  }
  const unknown = Object.keys(stillpoint ?? {}).find((option) => !(OPTIONS as string[]).includes(option));
  if (unknown) throw invalidResult(`${subject}: stillpoint.${unknown} is no option. Use ${OPTIONS.join(', ')}.`);
  return child as Child;
}

interface Circumstances {
  /** Made by `once`, and so never pruned. */
  generated?: Generated;
  /** Kinds whose CRDs are among the children, and so may be missing for now. */
  definedKinds?: unknown[];
}

export async function toDesiredChild(
  observed: Observed,
  child: Child,
  circumstances: Circumstances,
): Promise<DesiredChild> {
  const options = { ...child.stillpoint };
  const kind = { ...ownedKind(observed, child, options), apiVersion: child.apiVersion };
  const source = fieldsOf(child, kind);
  const served = await observed.reader.isNamespaced(kind);
  if (served === undefined && !circumstances.definedKinds?.includes(kind.kind)) throw new MissingKindError(kind);
  const ref = refFor(observed, kind, served ?? kind.namespaced, source.metadata.name, source.metadata.namespace);
  if (!ref.namespace && observed.fn.resource.namespaced && !kind.anywhere) {
    throw invalidResult(`${describe(ref)} is cluster-scoped. Declare the kind with \`anywhere: true\`.`);
  }
  if (!options.patch && objectKey(ref) === objectKey(refOf(observed.parent))) {
    throw invalidResult(`${describe(ref)} is the parent itself, and cannot be its own child. Use another name.`);
  }
  const object = normalize({ ...source, metadata: Object.assign({}, source.metadata, { namespace: ref.namespace }) });
  if (options.patch && isRecord(source.status)) object.status = source.status;
  const { generated } = circumstances;
  if (options.runOnce && typeof options.readyWhen === 'function') {
    throw invalidResult(
      `${describe(ref)} is \`runOnce\`, and so is ready when it is complete. Leave \`readyWhen\` out.`,
    );
  }
  const ttl = options.runOnce ? takeTtl(object) : undefined;
  options.retain ??= !options.patch && RETAINED_KINDS.includes(kindKey(ref));
  const isOwned = !options.patch && markAsChild(observed, object, options.retain, !!generated);
  // What is patched onto the parent goes with it.
  const needsFinalizer = !isOwned && !options.retain && objectKey(ref) !== objectKey(refOf(observed.parent));
  const hold = options.hold ? {} : undefined;
  return { key: objectKey(ref), ref, object, options, after: [], needsFinalizer, generated, ttl, hold };
}

/** `{ ...Certificate, metadata }` brings the kind's plural and scope along. */
function fieldsOf({ stillpoint: _options, ...object }: Child, kind: OwnedKind): KubeObject {
  const { plural, scope: _scope, ...fields } = object;
  return plural === kind.plural ? fields : object;
}

function ownedKind({ fn }: Observed, child: Child, { patch }: ChildOptions): OwnedKind {
  const kind = findKind(patch ? fn.reads.filter((read) => read.patch) : fn.owns, child);
  if (kind) return kind;
  const entry = `{ apiVersion: '${child.apiVersion}', kind: '${child.kind}'${patch ? ', patch: true' : ''} }`;
  const list = patch ? 'reads' : 'owns';
  throw invalidResult(`${child.kind} ${child.metadata.name} is of an undeclared kind. Add ${entry} to \`${list}\`.`);
}

/** Otherwise a Job could finish and be removed between two looks, and could not be told from one that never ran. */
function takeTtl(job: KubeObject): unknown {
  if (kindKey(job) !== 'batch/Job') throw invalidResult(`${describe(refOf(job))}: only a Job can be \`runOnce\`.`);
  if (!isRecord(job.spec)) return undefined;
  const { ttlSecondsAfterFinished, ...spec } = job.spec;
  job.spec = spec;
  return ttlSecondsAfterFinished;
}

const ARGO_CD_OPTIONS = 'argocd.argoproj.io/sync-options';

/** Argo CD takes what has no owner, and bears an Application's name as its instance, for something that has left Git. */
function againstPruning(annotations: Record<string, string>): Record<string, string> {
  const others = annotations[ARGO_CD_OPTIONS]?.split(',').filter((option) => !/^\s*(Prune|Delete)=/.test(option)) ?? [];
  return {
    [ARGO_CD_OPTIONS]: [...others, 'Prune=false', 'Delete=false'].join(','),
    'argocd.argoproj.io/compare-options': 'IgnoreExtraneous',
    // These two would delete an object that they made, and that was adopted.
    'kustomize.toolkit.fluxcd.io/prune': 'disabled',
    'helm.sh/resource-policy': 'keep',
  };
}

/** Returns whether the object got an owner reference, which cannot cross namespaces. */
function markAsChild({ fn, parent }: Observed, { metadata }: KubeObject, retain: boolean, generated: boolean): boolean {
  const { name, namespace, uid } = parent.metadata;
  const isOwned = !retain && (!namespace || namespace === metadata.namespace);
  // Our own marks may have been copied along with the parent's metadata, or a live child's.
  const { [PARENT_ANNOTATION]: _parent, [KEEP_ANNOTATION]: _keep, ...annotations } = metadata.annotations ?? {};
  if (!isOwned) annotations[PARENT_ANNOTATION] = qualifiedName(nameOf(parent));
  if (!isOwned) Object.assign(annotations, againstPruning(annotations));
  if (retain || generated) annotations[KEEP_ANNOTATION] = retain ? RETAINED : 'generated';
  const owners = [metadata.ownerReferences ?? []].flat().filter((owner) => !owner.controller && owner.uid !== uid);
  const { blockOwnerDeletion } = parentKindOf(fn);
  const owner: OwnerReference = { apiVersion: parent.apiVersion, kind: parent.kind, name, uid, controller: true };
  if (isOwned) owners.push(blockOwnerDeletion ? { blockOwnerDeletion, ...owner } : owner);

  const { [CHILD_LABEL]: _child, ...labels } = metadata.labels ?? {};
  metadata.labels = { ...labels, [FUNCTION_LABEL]: fn.name, [PARENT_LABEL]: parentId(nameOf(parent)) };
  delete metadata.annotations;
  delete metadata.ownerReferences;
  if (Object.keys(annotations).length > 0) metadata.annotations = annotations;
  if (owners.length > 0) metadata.ownerReferences = owners;
  return isOwned;
}
