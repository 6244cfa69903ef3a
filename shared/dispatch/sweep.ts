// Finds the parents that need a reconcile, whatever events were lost. It writes to none of them.
import type { OwnedKind } from '../definition/definition.ts';
import { FUNCTION_LABEL } from '../definition/names.ts';
import { messageOf, unlessKindIsMissing } from '../kube/errors.ts';
import { type LiveObject, objectKey, qualifiedName } from '../kube/objects.ts';
import { inParallel } from '../kube/parallel.ts';
import { check, type Need } from '../reconcile/check.ts';
import type { Controller } from '../reconcile/context/controller.ts';
import { type ObservedChild, observeChild } from '../reconcile/observe/child.ts';
import { parentOf } from '../reconcile/observe/ownership.ts';
import { remembered } from '../reconcile/observe/reader.ts';
import { clearExpiredLeases } from '../reconcile/outside/lease.ts';
import { nameOf, type ParentName, parentId } from '../reconcile/parent/identity.ts';
import { ledgerOf } from '../reconcile/parent/parent-kind.ts';
import { isAbandoned } from '../reconcile/plan/stale.ts';
import { type Instance, traced } from './instance.ts';
import { parentPages, type Timer, timersOf } from './parents.ts';
import { asParent } from './route.ts';
import { pagesOf, SweepReader } from './sweep-reader.ts';
import type { Job } from './worker.ts';

export interface SweepPage {
  /** In the order of their qualified names, from page to page. */
  jobs: Job[];
  /** Best done last: parents whose function hangs, and those that have gone and left children. */
  afterwards: Job[];
  timers: Timer[];
}

// Enough to keep both ends busy. Each holds a page or two in memory.
const KINDS_AT_ONCE = 2;
const PATIENCE_MS = 2000;

/** @param after Leaves out the parents up to this qualified name. */
export async function* sweep(instance: Instance, after = '', traceparent?: string): AsyncGenerator<SweepPage> {
  const { log, metrics } = instance;
  const controller = traced(instance.controller, traceparent);
  const { fn } = controller;
  const started = performance.now();
  const counts = { parents: 0, jobs: 0 };
  const toJob = (name: ParentName, reason: Need | 'slow', thorough: boolean): Job => {
    counts.jobs++;
    metrics.add('stillpoint_sweep_nominees_total', { reason });
    return { ...name, cause: `sweep: ${reason}`, thorough, traceparent, isBacklog: true };
  };
  await clearExpiredLeases(controller).catch((error: unknown) => log({ level: 'warn', message: messageOf(error) }));
  const families = await listChildren(controller);
  const reader = new SweepReader(controller);

  for await (const page of parentPages(controller)) {
    counts.parents += page.length;
    const visit = async (parent: LiveObject): Promise<{ job: Job; reason: Need | 'slow' }[]> => {
      const id = parentId(nameOf(parent));
      const children = families.get(id) ?? [];
      families.delete(id);
      const reason =
        qualifiedName(parent.metadata) > after && (await checkBriefly(controller, reader, parent, children));
      return reason ? [{ job: toJob(nameOf(parent), reason, hasUnlisted(controller, parent, children)), reason }] : [];
    };
    const found = (await inParallel(page, visit, fn.settings.concurrency)).flat();
    const jobsThat = (areSlow: boolean): Job[] =>
      found.filter(({ reason }) => (reason === 'slow') === areSlow).map(({ job }) => job);
    yield { jobs: jobsThat(false), afterwards: jobsThat(true), timers: timersOf(controller, page) };
  }
  const gone = [...families.values()].flatMap((children) => {
    const name = children
      .filter(isAbandoned)
      .map((child) => parentOf(fn, child))
      .find(Boolean);
    return name && asParent(controller, name) ? toJob(name, 'orphaned', true) : [];
  });
  const message = `Swept ${counts.parents} parents, of which ${counts.jobs} need a reconcile.`;
  log({ level: 'info', message, cause: 'sweep', durationMs: Math.round(performance.now() - started) });
  yield { jobs: [], afterwards: gone, timers: [] };
}

/** A function that hangs is left to a reconcile of its own, so that it holds up no other parent. */
async function checkBriefly(
  controller: Controller,
  reader: SweepReader,
  parent: LiveObject,
  children: ObservedChild[],
): Promise<Need | 'slow' | undefined> {
  const patience = new AbortController();
  const timer = setInterval(() => reader.isAsking || patience.abort(), PATIENCE_MS);
  // Whatever failed here will fail again in the reconcile, which knows how to report it.
  const need = await check(controller, reader, parent, children, patience.signal).catch((): Need => 'changed');
  clearInterval(timer);
  return patience.signal.aborted ? 'slow' : need;
}

function hasUnlisted({ fn }: Controller, parent: LiveObject, children: ObservedChild[]): boolean {
  const listed = new Set(ledgerOf(fn, parent)?.children?.map(objectKey));
  return children.some(({ ref, keep }) => !keep && !listed.has(objectKey(ref)));
}

/** By their parent's id. Each page is dropped once its children have been observed. */
async function listChildren(controller: Controller): Promise<Map<string, ObservedChild[]>> {
  const { fn } = controller;
  const families = new Map<string, ObservedChild[]>();
  const listKind = async (kind: OwnedKind): Promise<void> => {
    for await (const page of pagesOf(controller, kind, { [FUNCTION_LABEL]: fn.name })) {
      for (const child of page.map((live) => observeChild(live))) {
        const family = remembered(families, child.parentId ?? '', () => []);
        family.push(sharing(child, family[0]));
      }
    }
  };
  await inParallel(fn.owns, (kind) => listKind(kind).catch(unlessKindIsMissing), KINDS_AT_ONCE);
  return families;
}

/** Half the size, by holding once what siblings have in common. */
function sharing(child: ObservedChild, sibling: ObservedChild = child): ObservedChild {
  const { ref, parentName, keep, uid, digest, readiness, terminating, origin, traits, mountsStamp } = child;
  const { functionName, parentId } = sibling;
  const controller = child.controller?.uid === sibling.controller?.uid ? sibling.controller : child.controller;
  const { apiVersion, kind, namespace, name } = ref;
  const flat = { apiVersion, kind, namespace, name };
  return {
    ref: flat,
    controller,
    functionName,
    parentId,
    parentName,
    keep,
    uid,
    digest,
    readiness,
    terminating,
    origin,
    traits,
    mountsStamp,
  };
}
