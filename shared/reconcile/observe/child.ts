import { digest, liveDigest } from '../../apply/digest.ts';
import { podTemplatePath } from '../../apply/pod-template.ts';
import { usedByPods } from '../../apply/pod-uses.ts';
import { type Readiness, readinessOf } from '../../apply/readiness.ts';
import { type UnreadyWorkload, unreadyWorkload } from '../../apply/workload.ts';
import type { ChildOptions } from '../../definition/definition.ts';
import {
  ADOPT_ANNOTATION,
  CHILD_LABEL,
  FUNCTION_LABEL,
  fieldManagerOf,
  KEEP_ANNOTATION,
  MOUNTS_ANNOTATION,
  PARENT_ANNOTATION,
  PARENT_LABEL,
} from '../../definition/names.ts';
import { valueAt } from '../../kube/json.ts';
import {
  controllerOf,
  type KubeObject,
  type LiveObject,
  type ObjectRef,
  type OwnerReference,
  objectKey,
  refOf,
} from '../../kube/objects.ts';
import { type Traits, traitsOf } from './evidence.ts';

/** What an object's metadata says about whose it is. */
export interface Marks {
  ref: ObjectRef;
  controller?: Pick<OwnerReference, 'apiVersion' | 'kind' | 'name' | 'uid'>;
  functionName?: string;
  parentId?: string;
  parentName?: string;
  keep?: string;
  adoptableBy?: string;
}

/** All that decisions need of a live child. It is small, so a sweep can hold one for every child in the cluster. */
export interface ObservedChild extends Marks {
  uid: string;
  digest: string;
  readiness: Readiness;
  terminating: boolean;
  /**
   * How it came by its marks: the function `applied` them to this very object, or to one of this name from which it
   * was `restored`, or to one of another name from which it was `copied`. Undefined when that cannot be told.
   */
  origin?: 'applied' | 'restored' | 'copied';
  /** Of one that has no controller, and so may be anyone's. */
  traits?: Traits;
  /** On its pod template, for `rollOnChange`. */
  mountsStamp?: string;
  /** The keys of the objects that its pods need. */
  uses?: string[];
  /** Set if its pods may say why it is not ready. */
  workload?: UnreadyWorkload;
}

export const RETAINED = 'retained';

export function marksOf(object: KubeObject): Marks {
  const { labels, annotations } = object.metadata;
  return {
    ref: refOf(object),
    controller: controllerOf(object),
    functionName: labels?.[FUNCTION_LABEL],
    parentId: labels?.[PARENT_LABEL],
    parentName: annotations?.[PARENT_ANNOTATION],
    keep: annotations?.[KEEP_ANNOTATION],
    adoptableBy: annotations?.[ADOPT_ANNOTATION],
  };
}

export interface ObserveOptions extends Pick<ChildOptions, 'readyWhen'> {
  /** Its status is ours to set too, and so counts as content. */
  withStatus?: boolean;
}

export const observeChild = (live: LiveObject, { readyWhen, withStatus }: ObserveOptions = {}): ObservedChild => ({
  uid: live.metadata.uid,
  digest: withStatus ? digest(live.status, liveDigest(live)) : liveDigest(live),
  readiness: readinessOf(live, readyWhen),
  terminating: !!live.metadata.deletionTimestamp,
  origin: originOf(live),
  traits: controllerOf(live) ? undefined : traitsOf(live),
  mountsStamp: mountsStampOf(live),
  uses: usedByPods(live),
  workload: unreadyWorkload(live),
  ...marksOf(live),
});

function mountsStampOf(live: LiveObject): string | undefined {
  const path = podTemplatePath(live);
  return path && (valueAt(live, [...path, 'metadata', 'annotations', MOUNTS_ANNOTATION]) as string | undefined);
}

/** A label's value must begin and end with a letter or digit. */
const childId = (object: KubeObject): string => `c${digest(objectKey(refOf(object)))}0`;

/** With a label that holds for this name alone, by which a restored child is told from a copy. */
export const withChildId = (object: KubeObject): KubeObject => ({
  ...object,
  metadata: { ...object.metadata, labels: { ...object.metadata.labels, [CHILD_LABEL]: childId(object) } },
});

// The server notes an apply just before it dates the object that this creates, and both in whole seconds.
const CREATION_LAG_MS = 1000;

function originOf(live: LiveObject): ObservedChild['origin'] {
  const { labels = {}, managedFields = [], creationTimestamp = '' } = live.metadata;
  const id = labels[CHILD_LABEL];
  if (id && id !== childId(live)) return 'copied';
  const manager = fieldManagerOf(labels[FUNCTION_LABEL] ?? '');
  const { time = '' } = managedFields.find((entry) => entry.manager === manager && entry.operation === 'Apply') ?? {};
  // A restore may bring managedFields back, but they are then older than the object.
  if (Date.parse(time) >= Date.parse(creationTimestamp) - CREATION_LAG_MS) return 'applied';
  return id ? 'restored' : undefined;
}
