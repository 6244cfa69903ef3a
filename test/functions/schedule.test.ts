import { readObjects, render, startCluster } from 'stillpoint/testing';
import { afterAll, beforeAll, expect, test } from 'vitest';
import schedule from '../../functions/schedule/index.ts';

const [sample] = await readObjects('functions/schedule/sample.yaml');
const named = (name, spec = {}) => ({ ...sample, metadata: { name }, spec: { ...sample.spec, ...spec } });
const OLD = { apiVersion: 'schedule.stillpoint.dev/v1alpha1', kind: 'ScheduledJob' };

let cluster = null;
beforeAll(async () => {
  cluster = await startCluster(schedule, { controllerManager: false });
});
afterAll(() => cluster?.stop());

test.each([
  ['2030-06-01T00:59:59Z', 0, '2030-06-01T01:00:00Z'],
  ['2030-06-01T01:00:00Z', 1, '2030-06-02T01:00:00Z'],
  ['2030-06-01T02:00:01Z', 0, '2030-06-02T01:00:00Z'],
])('at %s in UTC, three in Oslo has %i Jobs and is next at %s', async (now, count, next) => {
  const parent = {
    ...named('a', { timeZone: 'Europe/Oslo' }),
    metadata: { name: 'a', creationTimestamp: '2030-01-01T00:00:00Z' },
  };
  const { children, requeueAt } = await render(schedule, parent, { now: new Date(now) });
  expect([children.length, requeueAt]).toEqual([count, new Date(next)]);
});

test.each([
  [{ schedule: 'daily' }, /spec\.schedule.*five fields/],
  [{ schedule: '0 0 30 2 *' }, /never comes/],
  [{ timeZone: 'Mars/Olympus' }, /spec\.timeZone/],
  [{ jobTemplate: { spec: { template: { spec: { containers: [{ name: 'a', imagee: 'a' }] } } } } }, /imagee/],
])('%j is refused when it is applied', (spec, message) =>
  expect(cluster.apply(named('bad', spec))).rejects.toThrow(message),
);

test('an edit through the old version keeps what only the new one can say', async () => {
  await cluster.apply(named('both', { timeZone: 'Asia/Tokyo', history: 7 }));
  await cluster.tamper(OLD, 'both', ({ spec }) => Object.assign(spec, { paused: true }));
  expect((await cluster.get('ScheduledJob', 'both')).spec).toMatchObject({
    suspend: true,
    timeZone: 'Asia/Tokyo',
    history: 7,
  });
});

test('it runs once a day, never beside an earlier run, and keeps only its history', async () => {
  await cluster.apply(named('daily', { history: 2 }));
  expect((await cluster.get('ScheduledJob', 'daily')).spec.timeZone).toBe('UTC');
  const jobs = async () => (await cluster.list('Job')).map(({ metadata }) => metadata.name);
  await cluster.advance('48h');
  const [first, ...others] = await jobs();
  expect([first, others]).toEqual([expect.stringMatching(/^daily-\d+$/), []]);
  for (let day = 0; day < 2; day++) {
    await cluster.settle({ ready: true });
    await cluster.advance('24h');
  }
  expect(await jobs()).toSatisfy((names) => names.length === 2 && !names.includes(first));
});

test('a Job that is deleted as it runs is not started again', async () => {
  await cluster.apply(named('stopped', { deadlineSeconds: 86_400 }));
  const jobs = async () => (await cluster.list('Job')).filter(({ metadata }) => metadata.name.startsWith('stopped'));
  await cluster.settle();
  if ((await jobs()).length === 0) await cluster.advance('24h');
  const [job] = await jobs();
  await cluster.delete('Job', job.metadata.name);
  await cluster.sweep();
  expect(await jobs()).toEqual([]);
});

test('the sample has none of the classic faults', () => cluster.check(sample));
