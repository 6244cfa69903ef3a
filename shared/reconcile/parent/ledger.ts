// All that Stillpoint remembers of a parent. It is stored in users' clusters: fields may be added, never redefined.
import type { Labels } from '../../kube/labels.ts';
import type { ObjectRef, TypeRef } from '../../kube/objects.ts';
import type { Loss } from '../../kube/three-way-merge.ts';

export interface Ledger {
  /** The revision of the parent, and the reason of the outcome, at the last reconcile. */
  revision?: string;
  outcome?: string;
  /** A digest of what the API server refused, which it may word differently each time. */
  refused?: string;
  /** The release that wrote last. */
  release?: string;
  /** The inventory. */
  children?: ChildEntry[];
  /** The inventory may lack children, as it does after a restore. */
  recovering?: true;
  /** Run-once Jobs that completed and have left the inventory, as `namespace/name`, oldest first. */
  finished?: string[];
  /** What `reconcile` and `effect` looked up, so that a change to it finds this parent. */
  reads?: Read[];
  /** `reconcile` looked at the parent's status, so a write of that must bring it back. */
  readsStatus?: true;
  /** When a `requeueAfter` or a retry is due. */
  due?: string;
  /** The next time to wake was less than a long wait away when it was set. */
  brief?: true;
  /** Transient errors in a row. */
  attempts?: number;
  effect?: EffectRecord;
  /** What has been rewritten since the parent was last edited. */
  rewrites?: Brake;
  /** Where no webhook is installed: the last spec that `admit` accepted, as it left it, and what it changed. */
  admitted?: { revision: string; metadata: string; spec?: unknown; changes?: Loss };
  /** `finalize` has finished, and only children are left to go. */
  finalized?: true;
  /** The release, as rollouts know it, that last had its say about every child that could restart. */
  rendered?: string;
  rollout?: RolloutRecord;
  /** The latest reconciles that changed something, newest first. */
  changes?: ChangeRecord[];
}

export interface ChildEntry extends ObjectRef {
  receipt?: string;
  /** The receipt is for a child of which a part is held back. */
  held?: true;
  /** Digests of the parts that a rollout holds back, as the release first wanted them. */
  staged?: Record<string, string>;
  /** A digest of all but the metadata, which unlike the receipt outlasts the object. */
  content?: string;
  /** Someone else's object, in which we set fields that are later released, or `retained`. */
  patch?: 'released' | 'retained';
  /** The types of the conditions that we set in it, since a list without keys does not say whose they are. */
  conditions?: string[];
  /** The lists that we set in the parent's status may hold others' entries. */
  merged?: true;
  /** A run-once Job that has not completed yet, and one that has. */
  running?: true;
  finished?: true;
  generated?: Generated;
  /** The uid of a retained claim that has had a volume, and so may hold data. */
  bound?: string;
  /** Its pods began without `rollOnChange`, and this is the stamp of what they mounted when it was turned on. */
  unstamped?: string;
  /** The child's option, so that `stillpoint status` can judge it without the function. */
  readyWhen?: string;
  /** That option is a function. */
  tested?: true;
  group?: string;
  /** Its place in the order of `after`, from 1, if it has one. A higher rank is deleted first. */
  rank?: number;
}

/** A parent's part in the rollout of one release. */
export interface RolloutRecord {
  release: string;
  /** Only one that has `proved` the release makes later waves larger, and only one that has `failed` halts them. */
  standing: 'waiting' | 'moving' | 'proved' | 'inconclusive' | 'failed';
  /** Before it moved. */
  wasReady?: true;
  /** A release has left it not Ready, so the next one reaches it at once. */
  isHurt?: true;
  movedAt?: string;
  /** Since when it has been Ready on the release. */
  readyAt?: string;
  decidedAt?: string;
  /** Having proved the release, it is `moving` again if it is not Ready before this time. */
  watchedUntil?: string;
  /** When that last happened. */
  falteredAt?: string;
  due?: string;
  failure?: string;
}

/** Of a Secret made by `once`, or returned by the effect. */
export interface Generated {
  keys: string[];
  /** Digests of the calls whose keys are all there, newest first. */
  calls: string[];
  /** The option, as it was last applied. Formats 1 and 2 lack it. */
  retain?: boolean;
  /** How often lost values have been replaced. */
  losses?: number;
}

/** One object by name, or else a list by labels. */
export interface Read extends TypeRef {
  namespace?: string;
  name?: string;
  labels?: Labels;
  /** What it found, as `namespace/name`, since an event does not say which labels an object had before. */
  found?: string[];
}

export interface EffectRecord {
  /** The parent's revision that it ran for. Absent when it must run again. */
  revision?: string;
  /** The revision for which it last succeeded. */
  succeeded?: string;
  reads?: Read[];
  /** A digest of what those reads returned. */
  seen?: string;
  due?: string;
  /** Its `requeueAfter`, in milliseconds. */
  wait?: number;
  /** The value of the annotation that asks for another run. */
  rerun?: string;
  /** The Secrets that it has returned, as `namespace/name`. */
  secrets?: string[];
  /** The `failed` that it returned. It runs again at `due`. */
  failure?: string;
  /** How often in a row it has returned that, or thrown a refusal with `retry`. */
  failures?: number;
  /** The status fields that it returned. */
  fields?: string[];
  /** A digest of why its answer last changed. While this stays, a child that follows the answer is in a loop. */
  cause?: string;
  /** The message of a throw. The effect runs again when the parent's retry is due. */
  fault?: string;
  timedOut?: true;
  refusal?: { reason: string; message: string };
}

/** By subject: a child's `objectKey`, or one of the two below. */
export type Brake = Readonly<Record<string, Rewrites>>;

/** The parent's own status. */
export const STATUS = 'status';
/** Which children there are. */
export const CHILDREN = 'children';

/** Rewrites of one field, with no progress between them. Enough of them are a hot loop. */
export interface Rewrites {
  fields: string[];
  count: number;
  at: string;
  /** A digest of what the function was looking at. */
  inputs: string;
  /** The conflicting manager. */
  rival?: string;
  /** The function gave another answer when it was asked again. */
  varies?: true;
  /** Set once it counts as a hot loop: nothing is rewritten before this time. */
  until?: string;
}

export interface ChangeRecord {
  at: string;
  cause: string;
  actions: Action[];
  /** How many further actions were left out. */
  more?: number;
}

export interface Action extends Omit<ObjectRef, 'apiVersion'> {
  action:
    | 'created'
    | 'adopted'
    | 'updated'
    | 'recreated'
    | 'regenerated'
    | 'pruned'
    | 'deleted'
    | 'released'
    | 'orphaned';
  /** Paths only. Values could be a Secret's. */
  fields?: string[];
}

export const PAUSED = 'Paused';
export const SYNCED = 'Synced';

export const timeOf = (stored: string | undefined): number => (stored && Date.parse(stored)) || Infinity;

export const toStoredTime = (time: number): string => new Date(time).toISOString();

/** The one time at which the parent must next be woken, or Infinity. */
export function dueOf(ledger: Ledger | undefined): number {
  if (!ledger || ledger.outcome === PAUSED) return Infinity;
  const backoffs = Object.values(ledger.rewrites ?? {}).map(({ until }) => until);
  return Math.min(...[ledger.due, ledger.effect?.due, ledger.rollout?.due, ...backoffs].map(timeOf));
}

export const withoutEmpty = (ledger: Ledger): Ledger =>
  Object.fromEntries(
    Object.entries(ledger).filter(([, value]) =>
      typeof value === 'object' ? Object.keys(value).length > 0 : value !== undefined,
    ),
  );
