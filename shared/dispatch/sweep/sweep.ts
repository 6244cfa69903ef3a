// Finds the parents that need a reconcile, whatever events were lost. It reconciles none of them, and it asks the API
// server and not the store, so that it also finds what a watch has missed.
import type { OwnedKind } from '../../definition/definition.ts';
import { FUNCTION_LABEL } from '../../definition/names.ts';
import { MissingKindError, messageOf } from '../../kube/errors.ts';
import { type LiveObject, objectKey, qualifiedName } from '../../kube/objects.ts';
import { pacer } from '../../kube/pace.ts';
import { inParallel } from '../../kube/parallel.ts';
import { check, type Need } from '../../reconcile/check.ts';
import type { Controller } from '../../reconcile/context/controller.ts';
import { type ObservedChild, observeChild } from '../../reconcile/observe/child.ts';
import { parentOf } from '../../reconcile/observe/ownership.ts';
import { clearExpiredLeases } from '../../reconcile/outside/lease.ts';
import { nameOf, type ParentName, parentId } from '../../reconcile/parent/identity.ts';
import { ledgerOf } from '../../reconcile/parent/parent-kind.ts';
import { isAbandoned } from '../../reconcile/plan/stale.ts';
import { rolloutOf } from '../../reconcile/rollout/rollout.ts';
import type { Survey } from '../../reconcile/rollout/survey.ts';
import { isTooDeep } from '../depth.ts';
import { explainError, type Instance, traced } from '../instance.ts';
import type { QueuedRequest } from '../queue/queued-request.ts';
import { asParent } from '../routing/route.ts';
import { type Timer, timersOf } from '../timer.ts';
import { Lister } from './lister.ts';
import { LONGEST_REST_MS, restOf } from './rest.ts';
import { SweepReader } from './sweep-reader.ts';

export interface SweepPage {
  /** In the order of their qualified names, from page to page. */
  requests: QueuedRequest[];
  /** Best done last: parents whose function hangs, and those that have gone and left children. */
  afterwards: QueuedRequest[];
  timers: Timer[];
  /** All that were listed, whether or not they need anything. */
  parents: LiveObject[];
  /** On the last page: why the sweep is incomplete, and should be tried again. It has been logged. */
  error?: string;
  /** On the last page, if it found nothing: until when only a change that a watch shows can call for a reconcile. */
  restsUntil?: number;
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
  const counts = { parents: 0, nominees: 0 };
  const nominate = (name: ParentName, reason: Need | 'slow', thorough: boolean): QueuedRequest => {
    counts.nominees++;
    metrics.add('stillpoint_sweep_nominees_total', { reason });
    return { cause: `sweep: ${reason}`, lane: 'backlog', thorough, readsLive: true, traceparent, ...name };
  };
  await clearExpiredLeases(controller).catch((error: unknown) => log({ level: 'warn', message: messageOf(error) }));
  const lister = new Lister(controller);
  const families = await listChildren(controller, lister);
  const reader = new SweepReader(controller);
  const survey = rolloutOf(instance.controller)?.startSurvey();
  const pace = pacer();
  let restsUntil = controller.now() + LONGEST_REST_MS;

  for await (const parents of lister.parents()) {
    counts.parents += parents.length;
    const visit = async (parent: LiveObject): Promise<{ request: QueuedRequest; isSlow: boolean }[]> => {
      await pace();
      const id = parentId(nameOf(parent));
      const children = families.get(id) ?? [];
      families.delete(id);
      restsUntil = Math.min(restsUntil, restOf(controller, parent, children));
      survey?.note(parent);
      const reason =
        qualifiedName(parent.metadata) > after && (await checkBriefly(controller, reader, parent, children, survey));
      if (!reason) return [];
      return [
        {
          request: nominate(nameOf(parent), reason, hasUnlisted(controller, parent, children)),
          isSlow: reason === 'slow',
        },
      ];
    };
    const found = (await inParallel(parents, visit, fn.settings.concurrency)).flat();
    yield {
      requests: found.flatMap(({ request, isSlow }) => (isSlow ? [] : request)),
      afterwards: found.flatMap(({ request, isSlow }) => (isSlow ? request : [])),
      timers: timersOf(controller, parents),
      parents,
    };
  }
  const gone = [...families.values()].flatMap((children) => {
    const [name] = children.filter(isAbandoned).flatMap((child) => parentOf(fn, child) ?? []);
    const isGone = name && asParent(controller, name) && !lister.hasFailed(fn.resource, name.namespace);
    return isGone ? nominate(name, 'orphaned', true) : [];
  });

  const { failures, transientFailure } = lister;
  await survey
    ?.end(failures.length === 0)
    .catch((error: unknown) => log({ level: 'warn', message: messageOf(error), cause: 'sweep' }));
  const logged = failures.filter((one) => one === transientFailure || !(one.error instanceof MissingKindError));
  for (const { error } of logged) log({ level: 'error', message: explainError(controller, error), cause: 'sweep' });
  const message = `Swept ${counts.parents} parents, of which ${counts.nominees} need a reconcile.`;
  const durationMs = Math.round(performance.now() - started);
  if (!transientFailure) log({ level: 'info', message, cause: 'sweep', durationMs });
  if (logged.length === 0)
    metrics.setGauge('stillpoint_last_successful_sweep_timestamp_seconds', [[{}, Date.now() / 1000]]);
  const error = transientFailure && explainError(controller, transientFailure.error);
  const isAtRest =
    !after && counts.nominees === 0 && !error && !reader.hasReadUnwatched && restsUntil > controller.now();
  yield {
    requests: [],
    afterwards: gone,
    timers: [],
    parents: [],
    error,
    restsUntil: isAtRest ? restsUntil : undefined,
  };
}

/** A function that hangs is left to a reconcile of its own, so that it holds up no other parent. */
async function checkBriefly(
  controller: Controller,
  reader: SweepReader,
  parent: LiveObject,
  children: ObservedChild[],
  survey: Survey | undefined,
): Promise<Need | 'slow' | undefined> {
  const patience = new AbortController();
  const timer = setInterval(() => reader.isAsking || patience.abort(), PATIENCE_MS);
  // Whatever failed here will fail again in the reconcile, which knows how to report it.
  const need = await check(controller, reader, parent, children, patience.signal, survey).catch((): Need => 'changed');
  clearInterval(timer);
  return patience.signal.aborted ? 'slow' : need;
}

function hasUnlisted({ fn }: Controller, parent: LiveObject, children: ObservedChild[]): boolean {
  const listed = new Set(ledgerOf(fn, parent)?.children?.map(objectKey));
  return children.some(({ ref, keep }) => !keep && !listed.has(objectKey(ref)));
}

/**
 * By their parent's id. Each page is dropped once its children have been observed. A child that cannot be listed or
 * observed looks missing, and so leaves its parent to a reconcile.
 */
async function listChildren({ fn }: Controller, lister: Lister): Promise<Map<string, ObservedChild[]>> {
  const families = new Map<string, ObservedChild[]>();
  const pace = pacer();
  const listKind = async (kind: OwnedKind): Promise<void> => {
    for await (const page of lister.objects(kind, { [FUNCTION_LABEL]: fn.name })) {
      for (const live of page.filter((one) => !isTooDeep(one))) {
        await pace();
        const child = observeChild(live);
        const family = families.get(child.parentId ?? '') ?? [];
        families.set(child.parentId ?? '', family.concat(sharing(child, family[0])));
      }
    }
  };
  await inParallel(fn.owns, listKind, KINDS_AT_ONCE);
  return families;
}

/** Smaller, by holding once what siblings have in common. */
function sharing(child: ObservedChild, sibling: ObservedChild = child): ObservedChild {
  const { functionName, parentId } = sibling;
  const controller = child.controller?.uid === sibling.controller?.uid ? sibling.controller : child.controller;
  return { ...child, controller, functionName, parentId };
}
