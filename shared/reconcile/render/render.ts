// What the function makes of what was observed.
import { isSecret, redact } from '../../apply/secrets.ts';
import type { Result } from '../../definition/definition.ts';
import { invalidResult, isPermanent } from '../../definition/permanent-error.ts';
import { messageOf } from '../../kube/errors.ts';
import {
  describe,
  type KubeObject,
  kindKey,
  type LiveObject,
  objectKey,
  qualifiedName,
  refOf,
} from '../../kube/objects.ts';
import { after } from '../observe/change-set.ts';
import { type Observed, withChildren } from '../observe/observe.ts';
import { isVisible, refusalToTake } from '../observe/ownership.ts';
import type { ChildEntry } from '../parent/ledger.ts';
import { parentKindOf } from '../parent/parent-kind.ts';
import { callAuthor, type Hook } from './call.ts';
import { type Desired, type DesiredChild, isClaim, mayCreateUnread, observeOptionsFor } from './desired.ts';
import { toDesiredChildren } from './desired-child.ts';
import { toConditions, toStatusFields, toWait, toWakeTime } from './hook-result.ts';
import { type HookOptions, Lookups } from './lookups.ts';
import { withMounts } from './mounts.ts';
import { withParentStatus } from './parent-status.ts';
import { findKind } from './reach.ts';

export interface Rendered {
  /** With what `once` wrote, and with the desired children read too. */
  observed: Observed;
  lookups: Lookups;
  /** Left out if the function, or a lookup, failed with `error`. */
  desired?: Desired;
  error?: unknown;
}

const STORAGE_CLASS = { apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass' };
const RESULT_KEYS = [
  'children',
  'status',
  'ready',
  'message',
  'conditions',
  'stalled',
  'delete',
  'requeueAfter',
  'requeueAt',
] as const;

export async function render(before: Observed, hookOptions: HookOptions): Promise<Rendered> {
  const lookups = new Lookups(before, hookOptions);
  try {
    const desired = withParentStatus(lookups, await callReconcile(lookups));
    assertRoomFor(before, desired);
    const stored = after(before, lookups.steps);
    const skipsReads = mayCreateUnread(stored, desired);
    const unread = desired.children.filter(({ key, ref, options }) => {
      if (options.readyWhen || options.patch) return true;
      const wasAskedFor = lookups.liveKinds.has(kindKey(ref)) || lookups.seen.has(key) || lookups.generated.has(key);
      return !stored.children.has(key) && !stored.isListed && (!skipsReads || wasAskedFor);
    });
    const observed = await withChildren(
      stored,
      unread.map((child) => ({ ...child.ref, ...observeOptionsFor(child) })),
    );
    const unseen = desired.children.filter((child) => wasHidden(observed, lookups, child));
    if (unseen.length === 0) return { observed, lookups, desired };
    const inventory = new Map([...observed.inventory, ...unseen.map(({ key, ref }) => [key, ref] as const)]);
    const again = await render({ ...observed, inventory }, hookOptions);
    again.lookups.steps.unshift(...lookups.steps);
    return again;
  } catch (error) {
    return { observed: after(before, lookups.steps), lookups, error };
  }
}

/**
 * A child that only its marks vouch for is kept from `live`. By returning it, the function shows that it is the real
 * one, as after a restore, and must then see it before anything is written over it.
 */
function wasHidden(observed: Observed, lookups: Lookups, { key, ref, options }: DesiredChild): boolean {
  const child = observed.children.get(key);
  if (options.patch || !lookups.liveKinds.has(kindKey(ref)) || child?.functionName !== observed.fn.name) return false;
  return !observed.inventory.has(key) && !isVisible(observed, child) && !refusalToTake(observed, child);
}

// Fewer fit any parent that has room for a ledger at all.
const MANY_CHILDREN = 100;

/** Before anything is written, since a child that cannot be put on record could not be pruned. */
function assertRoomFor({ fn, parent, ledger }: Observed, { children }: Desired): void {
  if (children.length < MANY_CHILDREN) return;
  const entries = children.map(({ ref, options: { group, patch }, rank }): ChildEntry => {
    return { ...ref, group, rank, receipt: 'x'.repeat(25), patch: patch ? 'released' : undefined };
  });
  if (parentKindOf(fn).hasRoomFor(parent, { ...ledger, children: entries })) return;
  throw invalidResult(
    `The record of ${children.length} children does not fit on a ${parent.kind}. Return fewer, or give them shorter names and groups.`,
  );
}

/** Runs `reconcile` and checks what it returns. */
async function callReconcile(lookups: Lookups): Promise<Desired> {
  const { observed } = lookups;
  const { fn } = observed;
  const { sharesStatus } = parentKindOf(fn);
  const hook: Hook<Result> = { name: 'reconcile', run: (context) => fn.reconcile(context), keys: RESULT_KEYS };
  const result = await callAuthor(lookups, hook);
  const { children, invalid } = await toDesiredChildren(observed, result.children ?? [], [
    ...lookups.generated.values(),
  ]);
  assertNotIssued(observed, children);
  const own = new Map(children.flatMap((child) => (child.options.patch ? [] : [[child.key, child]])));
  const completed = async (child: DesiredChild): Promise<DesiredChild> =>
    asAnswered(lookups, await withMounts(lookups, child, own));
  const mounting = await Promise.all(children.map(completed));
  const inPlay = [...lookups.objects, ...children.map(({ object }) => object)];
  return {
    children: await withStorageClasses(lookups, mounting),
    invalid,
    // A function that owns nothing has no children to wait with.
    isComplete: !!result.children || (fn.owns.length === 0 && !fn.reads.some(({ patch }) => patch)),
    liveKinds: lookups.liveKinds,
    deletions: [result.delete ?? []].flat().flatMap((object) => (object ? toDeletion(lookups, object) : [])),
    fields: await toStatusFields(fn, result.status, sharesStatus),
    conditions: toConditions(result.conditions ?? [], sharesStatus).map((one) => ({
      ...one,
      message: redact(one.message ?? '', inPlay),
    })),
    ready: result.ready === undefined ? undefined : !!result.ready,
    message: result.message ? redact(String(result.message), inPlay) : undefined,
    stalled: result.stalled ? redact(messageOf(result.stalled), inPlay) : undefined,
    refusal: isPermanent(result.stalled) ? result.stalled : undefined,
    waitMs: toWait(result.requeueAfter),
    wakeAt: toWakeTime(result.requeueAt, lookups.options.now),
  };
}

/**
 * `wouldRestart` goes by what is mounted now, and cannot know that this very result changes it. Its "no" is kept true by a
 * hold, until that write brings the function back to ask again.
 */
function asAnswered({ askedAbout }: Lookups, child: DesiredChild): DesiredChild {
  const asked = askedAbout.get(child.key);
  if (!asked) return child;
  const isOvertaken = asked.child.mounts?.some(
    (was) =>
      child.mounts?.some(({ key }) => key === was.key) && !child.mounts.some(({ content }) => content === was.content),
  );
  return { ...child, isAskedAbout: true, hold: isOvertaken && !asked.restarts ? {} : child.hold };
}

function assertNotIssued({ ledger }: Observed, children: DesiredChild[]): void {
  const issued = ledger.effect?.secrets;
  const clash =
    issued && children.find(({ ref, generated }) => isSecret(ref) && !generated && issued.includes(qualifiedName(ref)));
  if (clash)
    throw invalidResult(
      `${describe(clash.ref)} is among the effect's \`secrets\`. Read it with \`get\`, and do not return it.`,
    );
}

async function withStorageClasses(lookups: Lookups, children: DesiredChild[]): Promise<DesiredChild[]> {
  const { reads, owns } = lookups.observed.fn;
  if (!findKind([...reads, ...owns], STORAGE_CLASS) || !children.some(isClaim)) return children;
  const storageClasses = await lookups.list(STORAGE_CLASS);
  return children.map((child) => (isClaim(child) ? { ...child, storageClasses } : child));
}

function toDeletion({ observed, seen }: Lookups, object: KubeObject): LiveObject[] {
  const live = object.metadata && object.apiVersion ? seen.get(objectKey(refOf(object))) : undefined;
  if (!live) throw invalidResult('`delete` takes only objects that `get` or `list` returned in this call.');
  if (!findKind(observed.fn.reads, live)?.delete) {
    throw invalidResult(`To delete ${describe(refOf(live))}, declare its kind in \`reads\` with \`delete: true\`.`);
  }
  return live.metadata.deletionTimestamp ? [] : [live];
}
