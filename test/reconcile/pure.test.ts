// The decisions of a pass, with no server: the lifecycle, the plan, the status and the brake.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { receiptFor } from '../../shared/apply/digest.ts';
import { conditionOf, objectKey } from '../../shared/kube/objects.ts';
import { isBraked, latestOf, released, withRewrites } from '../../shared/reconcile/brake/brake.ts';
import { BrakeMemory } from '../../shared/reconcile/brake/brake-memory.ts';
import { planFor } from '../../shared/reconcile/evaluate.ts';
import { after } from '../../shared/reconcile/observe/change-set.ts';
import { observeChild, withChildId } from '../../shared/reconcile/observe/child.ts';
import { observe } from '../../shared/reconcile/observe/observe.ts';
import { memoryReader } from '../../shared/reconcile/observe/reader.ts';
import { dueOf, withoutEmpty } from '../../shared/reconcile/parent/ledger.ts';
import { lifecycleOf } from '../../shared/reconcile/parent/lifecycle.ts';
import { isStored } from '../../shared/reconcile/parent/parent-kind.ts';
import { parseLedger } from '../../shared/reconcile/parent/parse-ledger.ts';
import { plan } from '../../shared/reconcile/plan/plan.ts';
import { entryFor } from '../../shared/reconcile/plan/planned-child.ts';
import { inDeletionOrder } from '../../shared/reconcile/plan/stale.ts';
import { asLive } from '../../shared/reconcile/preview.ts';
import { render } from '../../shared/reconcile/render/render.ts';
import { nextStatus } from '../../shared/reconcile/status/next-status.ts';
import { reportOf } from '../../shared/reconcile/status/report.ts';
import { configMap, kind, object, thingFunction } from '../support/operator.ts';

const NOW = Date.UTC(2030, 0);
const SEEDED = { seed: 19, numRuns: 150 };

describe('the lifecycle', () => {
  const resource = kind('Service', { labels: { on: 'yes' }, when: ({ spec }) => spec.wanted });
  const fn = thingFunction({ name: 'side', resource });
  const [labels, finalizers, deletionTimestamp] = [{ on: 'yes' }, ['stillpoint.dev/side'], '2030-01-01T00:00:00Z'];
  const paused = { 'stillpoint.dev/paused': 'true' };
  test.each([
    ['selected', { labels }, { wanted: true }, { state: 'live' }],
    ['paused', { labels, annotations: paused }, { wanted: true }, { state: 'paused' }],
    ['paused, and not selected', { annotations: paused }, {}, { state: 'ignored' }],
    ['paused, and deleted', { annotations: paused, finalizers, deletionTimestamp }, {}, { state: 'leaving' }],
    ['deleted without our finalizer', { labels, deletionTimestamp }, { wanted: true }, { state: 'ignored' }],
    ['without its label', {}, { wanted: true }, { state: 'leaving', isMarked: false, isBystander: false }],
    ['never chosen', { labels }, {}, { state: 'leaving', isBystander: true }],
    ['no longer chosen', { labels, finalizers }, {}, { state: 'leaving', isMarked: true, isBystander: false }],
    ['too much for `when`', { labels }, undefined, { state: 'ignored', warning: expect.stringContaining('`when`') }],
  ])('of an object that is %s', (_, metadata, spec, expected) => {
    expect(lifecycleOf(fn, asLive(object('Service', 'a', { metadata, spec })))).toMatchObject(expected);
  });
});

/** Up to six children, each of which may come after an earlier one. */
const children = fc
  .uniqueArray(
    fc.record({
      name: fc.constantFrom(...'abcdef'),
      value: fc.constantFrom('1', '2'),
      group: fc.constantFrom(undefined, undefined, 'x', 'y'),
      retain: fc.constantFrom(false, false, false, true),
      after: fc.nat(8),
    }),
    { selector: ({ name }) => name },
  )
  .map((all) =>
    all.map(({ name, value, after, ...options }, index) =>
      configMap(
        name,
        { value },
        { stillpoint: { ...options, after: after < index ? [configMap(all[after].name)] : [] } },
      ),
    ),
  );

/** A parent and its children, and passes over them in which every write succeeds at once. */
function world(fn = thingFunction()) {
  const objects = new Map();
  const metadata = { namespace: 'shop', name: 'parent', uid: 'parent', generation: 0 };
  const self = {
    objects,
    parent: asLive({ apiVersion: fn.resource.apiVersion, kind: 'Thing', metadata, spec: {} }),
    edit(result) {
      const generation = self.parent.metadata.generation + 1;
      self.parent = { ...self.parent, metadata: { ...metadata, generation }, spec: { result: JSON.stringify(result) } };
    },
    async decide(now = NOW) {
      const observed = await observe(fn, memoryReader([...objects.values()]), self.parent, { thorough: true });
      const rendered = await render(observed, { signal: new AbortController().signal, now });
      return { rendered, plan: planFor(rendered) };
    },
    async pass(now = NOW) {
      const { rendered, plan: first } = await self.decide(now);
      const steps = [];
      for (let current = first; current.apply.length + current.prune.length > 0; ) {
        steps.push(...(current.apply.length > 0 ? current.apply.map(write) : current.prune.map(prune)));
        current = plan(after(first.observed, steps), first.desired, now);
      }
      const report = reportOf({ rendered, plan: first, changes: { steps } }, { now });
      const next = nextStatus(self.parent, report, { now });
      const wasStored = isStored(fn, self.parent, next);
      const status = JSON.parse(JSON.stringify({ ...next.status, stillpoint: withoutEmpty(next.ledger) }));
      self.parent = { ...self.parent, status };
      return { steps, wasStored, ledger: next.ledger };
    },
  };
  function write({ desired, observed, readiness }) {
    const { metadata, ...content } = withChildId(desired.object);
    const live = asLive({ ...content, metadata: { ...metadata, uid: desired.key } });
    objects.set(desired.key, live);
    const child = observeChild(live);
    const entry = entryFor(desired, readiness, { receipt: receiptFor(desired.object, child) });
    return {
      ref: desired.ref,
      action: observed ? 'updated' : 'created',
      fields: observed && ['data.value'],
      live,
      child,
      entry,
    };
  }
  function prune(removal) {
    objects.delete(objectKey(removal.ref));
    return removal;
  }
  return self;
}

const namesOf = (list) => list.map((one) => (one.metadata ?? one.ref ?? one.desired.ref).name).sort();

async function edited(before, wanted) {
  const it = world();
  it.edit({ children: before });
  await it.pass();
  it.edit(wanted);
  return it;
}

describe('a plan', () => {
  test('prunes only what is unwanted and not retained, and only once its group is as desired', () =>
    fc.assert(
      fc.asyncProperty(children, children, async (before, wanted) => {
        const { plan } = await (await edited(before, { children: wanted })).decide();
        const unsettled = [...plan.children.values()].filter(({ isSettled }) => !isSettled);
        const unwanted = before.filter(
          ({ metadata, stillpoint }) => !stillpoint.retain && !namesOf(wanted).includes(metadata.name),
        );
        const isFree = ({ stillpoint: { group } }) =>
          !unsettled.some(({ desired }) => !group || desired.options.group === group);
        expect(namesOf(plan.prune)).toEqual(namesOf(unwanted.filter(isFree)));
      }),
      SEEDED,
    ));

  test('applies no child before those that it comes after', () =>
    fc.assert(
      fc.asyncProperty(children, children, async (before, wanted) => {
        const { plan } = await (await edited(before, { children: wanted })).decide();
        const awaited = plan.apply.flatMap(({ desired }) => desired.after.map((key) => plan.children.get(key)));
        expect(awaited.filter(({ isSettled }) => !isSettled)).toEqual([]);
      }),
      SEEDED,
    ));

  test('deletes no child before those that came after it', () =>
    fc.assert(
      fc.asyncProperty(children, async (before) => {
        const { plan } = await (await edited(before, { children: [] })).decide();
        const { now } = inDeletionOrder(plan.observed, plan.prune);
        const dependants = before.filter(({ stillpoint }) => !stillpoint.retain);
        const needed = namesOf(dependants.flatMap(({ stillpoint }) => stillpoint.after));
        expect(namesOf(now).filter((name) => needed.includes(name))).toEqual([]);
        expect(now.length > 0).toBe(dependants.length > 0);
      }),
      SEEDED,
    ));

  test('touches nothing under "not yet"', () =>
    fc.assert(
      fc.asyncProperty(children, async (before) => {
        const { plan } = await (await edited(before, {})).decide();
        expect([plan.apply, plan.prune]).toEqual([[], []]);
      }),
      SEEDED,
    ));
});

describe('a status', () => {
  const results = fc.record(
    {
      children,
      status: fc.record({ size: fc.nat(3) }),
      ready: fc.boolean(),
      stalled: fc.constant('No.'),
      requeueAfter: fc.constantFrom('5s', '10m'),
      conditions: fc.constant([{ type: 'Backed', status: true }]),
    },
    { requiredKeys: [] },
  );

  test('is a fixed point after any edits, with the children that were last asked for', () =>
    fc.assert(
      fc.asyncProperty(fc.array(results, { minLength: 1, maxLength: 4 }), async (edits) => {
        const it = world();
        for (const result of edits) {
          it.edit(result);
          await it.pass();
        }
        expect(await it.pass(NOW + 1000)).toMatchObject({ steps: [], wasStored: true });
        const wanted = edits.findLast((result) => result.children)?.children ?? [];
        const kept = [...it.objects.values()].filter(
          ({ metadata }) => !metadata.annotations || namesOf(wanted).includes(metadata.name),
        );
        expect(namesOf(kept)).toEqual(namesOf(wanted));
      }),
      SEEDED,
    ));

  test('of a function that keeps failing backs off, and does not count as a loop', async () => {
    let calls = 0;
    const it = world(thingFunction({ reconcile: () => Promise.reject(new Error(`attempt ${++calls}`)) }));
    it.edit({});
    const waits = [];
    for (let now = NOW; waits.length < 12; now += waits.at(-1)) waits.push(dueOf((await it.pass(now)).ledger) - now);
    expect(waits.slice(0, 4)).toEqual([1000, 2000, 4000, 8000]);
    expect(conditionOf(it.parent, 'Stalled').status).toBe('False');
  });

  test('that fails and recovers in turn is slowed, and rests at the recovery', async () => {
    let calls = 0;
    const it = world(
      thingFunction({ reconcile: () => (calls++ % 2 ? Promise.reject(new Error('down')) : { children: [] }) }),
    );
    it.edit({});
    let writes = 0;
    for (let tick = 0; tick < 100; tick++) writes += Number(!(await it.pass(NOW + tick)).wasStored);
    expect(writes).toBeLessThan(20);
    expect(['Synced', 'Stalled'].map((type) => conditionOf(it.parent, type).reason)).toEqual(['Synced', 'Looping']);
  });
});

describe('the brake', () => {
  const rewrite = (isProgress = false, subject = 'a') => ({ subject, fields: ['x'], inputs: '', isProgress });

  test('lets at most 24 rewrites through in an hour, however they are timed', () => {
    fc.assert(
      fc.property(fc.array(fc.integer({ min: 1, max: 20_000 }), { minLength: 1, maxLength: 20 }), (gaps) => {
        let [brake, writes] = [{}, 0];
        for (let now = NOW; now < NOW + 3_600_000; ) {
          expect(isBraked(brake, 'a', now)).toBe(false);
          brake = withRewrites(released(brake, now), [rewrite()], { now, isExact: true });
          now = Math.max(now + gaps[writes++ % gaps.length], Date.parse(brake.a.until) || 0);
        }
        expect(writes).toBeLessThanOrEqual(24);
      }),
      SEEDED,
    );
  });

  test('holds only a subject that was rewritten eight times with no progress between', () => {
    fc.assert(
      fc.property(
        fc.array(fc.tuple(fc.constantFrom(false, false, false, false, true), fc.constantFrom('a', 'a', 'b')), {
          size: 'large',
          maxLength: 40,
        }),
        (events) => {
          const brake = events.reduce((before, event) => withRewrites(before, [rewrite(...event)], { now: NOW }), {});
          for (const subject of ['a', 'b']) {
            const own = events.filter(([, other]) => other === subject);
            const inARow =
              own.length -
              Math.max(
                0,
                own.findLastIndex(([isProgress]) => isProgress),
              );
            expect(isBraked(brake, subject, NOW)).toBe(inARow >= 8);
          }
        },
      ),
      SEEDED,
    );
  });

  test('forgets a loop that has been quiet, and takes the later of two counts', () => {
    const looping = Array(8)
      .fill()
      .reduce((brake) => withRewrites(brake, [rewrite()], { now: NOW }), {});
    const later = withRewrites(looping, [rewrite()], { now: NOW + 120_000 });
    expect([looping.a.count, later.a.count]).toEqual([8, 1]);
    expect([latestOf(looping, later), latestOf(later, looping)]).toEqual([later, later]);
  });

  test('remembers only the latest parents', () => {
    const memory = new BrakeMemory();
    for (let index = 0; index < 5000; index++)
      for (const uid of ['busy', `${index}`]) memory.keep(uid, { revision: '1', brake: {} });
    expect(['busy', '4999', '0'].map((uid) => !!memory.recall(uid))).toEqual([true, true, false]);
  });

  test('takes over the counts of formats 1 and 2', () => {
    const streak = { fields: ['x'], count: 9, at: '2030-01-01T00:00:00Z', inputs: 'a', until: '2030-01-01T00:00:10Z' };
    const children = [{ ...kind('ConfigMap'), namespace: 'a', name: 'b', streak }];
    const { rewrites } = parseLedger({ revision: '1', streak, churn: streak, children });
    expect(rewrites).toEqual({ status: streak, children: streak, '/ConfigMap/a/b': streak });
  });
});
