// The classic faults of an operator. Each is reported by object and field, never by value, which could be a Secret's.
import { setTimeout as sleep } from 'node:timers/promises';
import { differences } from '../apply/diff.ts';
import { contentOf } from '../apply/digest.ts';
import type { FunctionDefinition } from '../definition/definition.ts';
import type { KubeClient } from '../kube/client.ts';
import { UsageError } from '../kube/errors.ts';
import { formatPath } from '../kube/json.ts';
import { describe, type LiveObject, type ObjectRef } from '../kube/objects.ts';
import type { LocalRuntime } from '../local/runtime.ts';
import { type DevResult, verdictOn } from '../local/verdict.ts';
import { renderLive } from '../reconcile/preview.ts';
import type { Desired } from '../reconcile/render/desired.ts';
import { unrepaired } from './drift.ts';
import { losses, restore } from './restore.ts';
import { NotStillError, settle } from './settle.ts';

export interface Subject {
  fn: FunctionDefinition;
  /** The parent. */
  ref: ObjectRef;
  client: KubeClient;
  runtime: LocalRuntime;
}

/** Many timestamps, the API server's included, change only with the second. */
const INTO_A_NEW_SECOND_MS = 1100;
const SYNC_TIMEOUT_MS = 20_000;
const SHOWN_FIELDS = 5;

/** Each fault hides or causes those after it, so the search ends at the first kind that it finds. */
export async function findFaults(subject: Subject): Promise<string[]> {
  const restless = await untilSynced(subject);
  const parent = await readParent(subject);
  const now = subject.runtime.clock.now();
  const first = await renderLive(subject.fn, subject.client, parent, now);
  await sleep(INTO_A_NEW_SECOND_MS);
  const varying = changesBetween(answerOf(first), answerOf(await renderLive(subject.fn, subject.client, parent, now)));
  if (varying.length > 0)
    return varying.map((what) => `Not deterministic: two calls on one cluster differ in ${what}.`);
  if (restless) return [`Not silent: ${restless}`];

  const before = await snapshot(subject, first);
  await subject.runtime.restartFunctions();
  await subject.runtime.hint(await readParent(subject));
  await subject.runtime.sweep();
  await settle(subject.runtime, subject.client);
  const written = changesBetween(before, await snapshot(subject, first));
  if (written.length > 0) return written.map((what) => `Not silent: a second reconcile changed ${what}.`);

  const drifted = await unrepaired(subject.runtime, subject.client, first.children);
  if (drifted.length > 0) return drifted.map((what) => `Not repairing drift: ${what}.`);

  // A parent of someone else's kind keeps nothing in its status, and deleting it, as a Namespace, could take much more.
  return subject.fn.resource.own ? (await lostInRestore(subject)).map((what) => `Not restorable: ${what}`) : [];
}

async function lostInRestore(subject: Subject): Promise<string[]> {
  const { fn, client, runtime } = subject;
  const now = runtime.clock.now();
  const render = async (): Promise<Desired> => renderLive(fn, client, await readParent(subject), now);
  const before = await render();
  runtime.stopSources();
  await restore(client, await readParent(subject)).finally(() => runtime.startSources());
  await runtime.sweep();
  const { isSynced, isLooping, text } = await untilAtRest(subject);
  if (isLooping) return [text];
  if (!isSynced) return [`with a new uid and no status, it is ${text}`];
  return losses(before.children, (await render()).children, !!fn.effect).map((what) => `after a restore, ${what}.`);
}

/** Returns why the parent never comes to rest, and throws if it rests without being Synced. */
async function untilSynced(subject: Subject): Promise<string | undefined> {
  const { isSynced, isLooping, text } = await untilAtRest(subject);
  if (isLooping) return text;
  if (!isSynced) throw new UsageError(`${describe(subject.ref)} cannot be checked. It is ${text}`);
  return undefined;
}

/** Waits through timers too. */
async function untilAtRest(subject: Subject): Promise<DevResult> {
  const { fn, runtime, client } = subject;
  for (const deadline = Date.now() + SYNC_TIMEOUT_MS; ; ) {
    try {
      await settle(runtime, client, { ready: true });
    } catch (error) {
      if (error instanceof NotStillError)
        return { isSynced: false, isLooping: true, mayMend: false, text: error.message };
      throw error;
    }
    const verdict = verdictOn(fn, await readParent(subject));
    if (verdict.isLooping || verdict.isSynced || !verdict.mayMend || Date.now() > deadline) return verdict;
  }
}

async function readParent({ client, ref }: Subject): Promise<LiveObject> {
  const parent = await client.get(ref);
  if (!parent) throw new UsageError(`${describe(ref)} has gone.`);
  return parent;
}

/** The children, and the status of the parent without our bookkeeping, in which a timer may move. */
async function snapshot({ client, ref }: Subject, { children }: Desired): Promise<Map<string, unknown>> {
  const read = async (each: ObjectRef): Promise<[string, unknown]> => {
    const live = await client.get(each);
    const status = { ...(live?.status as object), stillpoint: undefined };
    return [describe(each), each === ref ? { status } : live && contentOf(live)];
  };
  return new Map(await Promise.all([ref, ...children.map((child) => child.ref)].map(read)));
}

export const answerOf = ({
  children,
  deletions: _deletions,
  liveKinds: _liveKinds,
  fields,
  ...rest
}: Desired): Map<string, unknown> =>
  new Map<string, unknown>([
    ['the result', { ...rest, status: fields }],
    ...children.map(({ ref, object }): [string, unknown] => [describe(ref), object]),
  ]);

function changesBetween(before: Map<string, unknown>, after: Map<string, unknown>): string[] {
  return [...new Set([...before.keys(), ...after.keys()])].flatMap((name) => {
    const paths = differences(before.get(name), after.get(name)).map(({ path }) => formatPath(path));
    if (paths.length === 0) return [];
    return before.has(name) && after.has(name) ? `${name}: ${paths.slice(0, SHOWN_FIELDS).join(', ')}` : name;
  });
}
