// A user's story, told once for each target. Each step builds on those before it, and prints what it measured.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { conditionOf } from '../../shared/kube/objects.ts';
import { until, untilAccepted } from '../support/until.ts';
import { numbered, plays, secondsOf, useUser } from './user.ts';

const REVISION = { apiVersion: 'serving.knative.dev/v1', kind: 'Revision' };
const PING_SOURCE = { apiVersion: 'sources.knative.dev/v1', kind: 'PingSource' };

describe.each(['kubernetes', 'knative'].filter(plays))('--target %s', (target) => {
  const user = useUser(['--target', target]);
  const onKnative = test.runIf(target === 'knative');
  let calls: () => Promise<Record<string, number[]>>;

  test('a first deploy is done when parents are reconciled', async ({ annotate }) => {
    await annotate(`${await secondsOf(() => user.deploy('greeting'))} s`);
    await user.write('Greeting', ['calm'], { text: 'hello' });
    await user.write('Greeting', ['loud'], { text: 'hello', excited: true });
    await user.sees('calm', 'hello');
    await user.sees('loud', 'hello!');
  });

  test('its webhooks refuse one spec, and tidy another', async () => {
    await expect(user.write('Greeting', ['rude'], { text: 'hey!' })).rejects.toThrow('Set spec.excited instead.');
    const [stored] = await user.write('Greeting', ['padded'], { text: ' hello ' });
    expect(stored.spec.text).toBe('hello');
  });

  test('replacing the pods of its webhooks fails no request', async ({ annotate }) => {
    const uids = async () => (await user.pods('greeting-webhooks')).map(({ metadata }) => metadata.uid);
    const old = await uids();
    const metadata = { name: 'meanwhile', namespace: user.apps };
    const greeting = { apiVersion: 'story.stillpoint.dev/v1', kind: 'Greeting', metadata, spec: { text: ' hello ' } };
    const path = `/apis/${greeting.apiVersion}/namespaces/${user.apps}/greetings?dryRun=All`;
    const answers: string[] = [];
    let isReplaced = false;
    const ask = async () => {
      while (!isReplaced) {
        const asking = user.client.request({ method: 'POST', path, body: greeting });
        answers.push(await asking.then(({ spec }) => spec.text, String));
      }
    };
    const replace = async () => {
      await user.kubectl('rollout', 'restart', 'deployment/greeting-webhooks', '--namespace', user.operators);
      await until(async () => (await uids()).every((uid) => !old.includes(uid)) || sleep(400), 'the old pods to go');
    };
    await Promise.all([ask(), ask(), replace().finally(() => (isReplaced = true))]);
    await annotate(`${answers.length} requests while ${old.length} pods were replaced`);
    expect(old).not.toEqual([]);
    expect(new Set(answers)).toEqual(new Set(['hello']));
  });

  onKnative('it made one Revision', async () => {
    expect((await user.client.list(REVISION, { namespace: user.operators })).length).toBe(1);
  });

  test('deploying again changes nothing', async () => {
    expect(await user.deploy('greeting')).toContain('Nothing to change.');
  });

  test('a second function joins it in the namespace', async () => {
    [calls] = await Promise.all([user.startTally(), user.deploy('poller')]);
    await user.write('Poller', ['once'], {});
    await user.settled('Poller');
  });

  test('an edit reaches the child, and a deleted child comes back', async () => {
    await user.write('Greeting', ['calm'], { text: 'good day' });
    await user.sees('calm', 'good day');
    await user.client.delete(await user.child('calm'));
    await user.sees('calm', 'good day');
  });

  onKnative('both scale to zero', async ({ annotate }) => {
    const seconds = await secondsOf(() => Promise.all([user.hasPods('greeting', 0), user.hasPods('poller', 0)]));
    await annotate(`${seconds} s`);
  });

  onKnative('a sweep costs at most 45 s of pod time', async ({ annotate }) => {
    // The installed one would keep us waiting for minutes, so a copy fires soon, under a name that its Trigger passes.
    const { spec } = await user.client.get({ ...PING_SOURCE, name: 'greeting-sweep', namespace: user.operators });
    const soon = new Date(user.client.serverTime() + 8000);
    const schedule = `${soon.getUTCSeconds()} ${soon.getUTCMinutes()} * * * *`;
    const metadata = { name: 'stillpoint-sweep-now', namespace: user.operators };
    await user.client.create({ ...PING_SOURCE, metadata, spec: { ...spec, schedule, timezone: 'UTC' } });
    await user.hasPods('greeting', 1);
    const seconds = await secondsOf(() => user.hasPods('greeting', 0));
    await user.client.delete(await user.client.get({ ...PING_SOURCE, ...metadata }));
    await annotate(`${seconds} s from the pod's creation to its removal`);
    expect(seconds).toBeLessThanOrEqual(45);
  });

  onKnative('an edit wakes it', async ({ annotate }) => {
    await user.hasPods('greeting', 0);
    await user.write('Greeting', ['calm'], { text: 'good morning' });
    await annotate(`${await secondsOf(() => user.sees('calm', 'good morning'))} s`);
  });

  test('a burst of 300 parents in a new namespace is reconciled', async ({ annotate }) => {
    const namespace = await user.createNamespace('burst');
    await user.write('Greeting', numbered('burst', 300), { text: 'hello' }, namespace);
    const seconds = await secondsOf(() => user.settled('Greeting', namespace));
    await annotate(`${seconds} s after the last was created, with ${(await user.pods('greeting')).length} pods`);
  });

  test('a timer fires again and again', async () => {
    await user.write('Poller', ['brisk'], { seconds: 3 });
    await until(async () => {
      const times = (await calls()).brisk ?? [];
      return times.filter((time, n) => time - times[n - 1] > 2.5).length >= 3;
    }, 'three waits');
    await user.removeAll('pollers');
  });

  test('a failing parent runs at most 1.5 times as often as the backoff says', async ({ annotate }) => {
    await user.write('Poller', ['failing'], { fail: true });
    await until(async () => (await calls()).failing, 'a first run');
    await sleep(36_000);
    const times = (await calls()).failing;
    const runs = times.filter((time) => time - times[0] <= 36).length;
    const synced = conditionOf(await user.get('Poller', 'failing'), 'Synced');
    await user.removeAll('pollers');
    await annotate(`${runs} runs in 36 s`);
    expect(synced).toMatchObject({ status: 'False', message: expect.stringContaining('Asked to fail.') });
    // At 0, 1, 3, 7, 15 and 31 s. Jitter may put off the last.
    expect(runs).toBeGreaterThanOrEqual(5);
    expect(runs).toBeLessThanOrEqual(6 * 1.5);
  });

  onKnative('a long timer wakes it from zero', async () => {
    await user.write('Poller', ['slow'], { seconds: 120 });
    await user.settled('Poller');
    await user.hasPods('poller', 0);
    const hasWaited = async () => (await calls()).slow?.some((time, _, [first]) => time - first >= 120);
    await until(hasWaited, 'the alarm', 150_000);
    await user.removeAll('pollers');
  });

  onKnative('200 parents that poll every 30 s need at most two pods', async ({ annotate }) => {
    const names = numbered('polling', 200);
    await user.write('Poller', names, { seconds: 30 });
    await user.settled('Poller');
    // Their creation is a burst, and the autoscaler takes a while to forget one.
    await sleep(90_000);
    const before = await calls();
    const pods = await user.mostPods('poller', 65);
    const after = await calls();
    const runs = names.map((name) => after[name].length - before[name].length);
    await user.removeAll('pollers');
    await annotate(`at most ${pods} pods, and ${Math.min(...runs)} to ${Math.max(...runs)} runs each, in 65 s`);
    expect(Math.min(...runs)).toBeGreaterThanOrEqual(2);
    expect(pods).toBeLessThanOrEqual(2);
  });

  test('an upgrade and a rollback rewrite only the children that they change', async () => {
    const untouched = await user.child('calm');
    await user.deploy('greeting-next');
    await user.sees('loud', 'hello!!!');
    await user.deploy('greeting');
    await user.sees('loud', 'hello!');
    expect(await user.child('calm')).toEqual(untouched);
  });

  test('undeploy stops every pod, and keeps parents and children', async () => {
    await user.undeploy('greeting', 'poller');
    const pods = () => user.client.list({ apiVersion: 'v1', kind: 'Pod' }, { namespace: user.operators });
    await until(async () => (await pods()).length === 0, 'the pods to go');
    expect(await user.get('Greeting', 'loud')).toBeDefined();
    await user.sees('loud', 'hello!');
  });

  test('manifests install it again, and a second server-side apply upgrades it', async () => {
    let edits = 0;
    // Nothing tells a GitOps user when events flow, and what came before waits for the sweep. So we keep editing.
    const endsWith = (ending: string) => async () => {
      await user.write('Greeting', ['loud'], { text: `edit ${++edits}`, excited: true });
      await sleep(2000);
      return new RegExp(`^edit \\d+${ending}$`).test((await user.child('loud'))?.data.text);
    };
    await user.applyManifests('greeting', 'first');
    // kubectl waits for no pod, so at first the webhook cannot be called.
    await untilAccepted(endsWith('!'), 'the first release');
    await user.applyManifests('greeting-next', 'second');
    await until(endsWith('!!!'), 'the second release');
  });

  test.runIf(target === 'kubernetes')('the older release does the work after `kubectl rollout undo`', async () => {
    await user.kubectl('rollout', 'undo', 'deployment/greeting', '--namespace', user.operators);
    await user.write('Greeting', ['loud'], { text: 'undone', excited: true });
    await user.sees('loud', 'undone!');
  });
});
