import type { Hold } from '../../apply/hold.ts';
import { runningPodsPath } from '../../apply/pod-template.ts';
import type { ChildOptions } from '../../definition/definition.ts';
import type { JsonObject } from '../../kube/json.ts';
import { type Condition, type KubeObject, kindKey, type LiveObject, type ObjectRef } from '../../kube/objects.ts';
import type { ObserveOptions } from '../observe/child.ts';
import type { Observed } from '../observe/observe.ts';
import type { ChildEntry, Generated } from '../parent/ledger.ts';

/** What a function asks for. */
export interface Desired {
  /** Under "not yet", only the generated Secrets. */
  children: DesiredChild[];
  /** Each holds up its group, and is not among those above. */
  invalid?: InvalidChild[];
  /** False when the function said "not yet", so that nothing may be pruned. */
  isComplete: boolean;
  /** The effect has not succeeded for this spec, so children are put back as they were, and nothing more. */
  isRepairOnly?: boolean;
  /** The kinds whose children it asked to see, by `kindKey`. */
  liveKinds?: ReadonlySet<string>;
  /** Set where releases are staged, if any child could restart. */
  rollout?: Staging;
  deletions?: LiveObject[];
  fields?: JsonObject;
  conditions?: Condition[];
  ready?: boolean;
  message?: string;
  stalled?: string;
  /** `stalled`, if it was given as an error. It is reported as if it had been thrown. */
  refusal?: Error;
  waitMs?: number;
  wakeAt?: number;
}

export interface Staging {
  release: string;
  /** The function has returned every child that runs pods, and nothing else holds them back. */
  isWhole: boolean;
  /** Set if the release has a restart for this parent, and that has not gone with an edit. */
  gate?: Gate;
  hasHeldEdit?: boolean;
  /** The keys of what held pods use. None of it is pruned, even if the release does not return it. */
  inUse?: ReadonlySet<string>;
}

/** Whether a parent may take what a new release would restart. A member is watched after it has. */
export type Gate =
  | { isOpen: true; isMember: boolean }
  | { isOpen: false; reason: string; message: string; letsEditsThrough?: boolean; until?: number };

export interface InvalidChild {
  error: unknown;
  group: string;
  kind?: string;
  name?: string;
}

export const isAmong = (invalid: readonly InvalidChild[], { kind, name }: ObjectRef): boolean =>
  invalid.some((child) => child.kind === kind && child.name === name);

export interface DesiredChild {
  key: string;
  ref: ObjectRef;
  /** Normalized, and marked as the parent's. */
  object: KubeObject;
  options: ChildOptions;
  /** The keys of the children that must be ready first. An invalid one has its kind and name instead. */
  after: string[];
  /** Set by the option, or by a rollout, which gives `staged` too. */
  hold?: Hold;
  staged?: ChildEntry['staged'];
  /** The function has asked whether it would restart. */
  isAskedAbout?: boolean;
  /** See `ChildEntry.rank`. */
  rank?: number;
  /** Garbage collection would not clean up after it, or not in order, so the parent needs our finalizer. */
  needsFinalizer: boolean;
  /** The function saw the status that it sets, and so may have passed on others' entries. */
  hasSeenStatus?: boolean;
  /** Made by `once`, so what is stored is the truth. */
  generated?: Generated;
  /** A run-once Job's `ttlSecondsAfterFinished`, held back until its completion is on record. */
  ttl?: unknown;
  /** What the pods of a workload with `rollOnChange` use. */
  mounts?: Mounted[];
  /** See `ChildEntry.unstamped`. */
  unstamped?: string;
  /** For a PVC, if the function may read them. They say whether it waits for a pod before it binds. */
  storageClasses?: LiveObject[];
}

/** A ConfigMap or a Secret. */
export interface Mounted {
  key: string;
  isSecret: boolean;
  /** A digest of the part that is mounted. */
  content: string;
  /** The same of the live object, for a child whose workload runs without a stamp. */
  liveContent?: string;
  /** Of one that was looked up. */
  uid?: string;
  /** It is a child too, and waits for no other. */
  isImminent: boolean;
  /** It is required, and does not exist. */
  isLacking: boolean;
}

export const observeOptionsFor = ({ options, object }: DesiredChild): ObserveOptions => ({
  readyWhen: options.readyWhen,
  withStatus: object.status !== undefined,
});

export const mayRestart = ({ object, options }: DesiredChild): boolean =>
  !options.runOnce && (!!options.recreate || !!runningPodsPath(object));

/** Deleting it does not undo it: it is retained, does its work once, or has claims made for it. */
const hasLastingEffect = ({ ref, options, generated }: DesiredChild): boolean =>
  !generated && (!!options.retain || ['batch/Job', 'apps/StatefulSet'].includes(kindKey(ref)));

/**
 * Reading a child before its create checks that the parent is unchanged and that the name is free. A new parent saves
 * those reads if pruning could undo every child.
 */
export const mayCreateUnread = ({ isNew }: Observed, { children }: Desired): boolean =>
  isNew && !children.some(hasLastingEffect);

export const NOT_YET: Desired = { children: [], isComplete: false };

export const isClaim = ({ ref }: DesiredChild): boolean => kindKey(ref) === '/PersistentVolumeClaim';
