// Three operators that use the public API alone, tested through it, each under its generated account.
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { startCluster, type TestCluster } from 'stillpoint/testing';
import { afterAll, beforeAll, beforeEach, describe, expect, test, vi } from 'vitest';
import { until } from '../support/until.ts';
import database from './operators/database.ts';
import isolation from './operators/isolation.ts';
import team from './operators/team.ts';

let cluster: TestCluster;

beforeAll(async () => {
  const version = process.env.K8S_VERSION || undefined;
  cluster = await startCluster([team, database, isolation], { version, controllerManager: true });
});
afterAll(() => cluster?.stop());

const parent = (kind: string, metadata, spec) => ({ apiVersion: 'example.com/v1', kind, metadata, spec });
const namespace = (name: string, labels = {}) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } });
const names = async (kind: string, place) => (await cluster.list(kind, place)).map(({ metadata }) => metadata.name);

async function condition(type: string, kind: string, name: string, place?) {
  return (await cluster.get(kind, name, place))?.status?.conditions?.find((each) => each.type === type);
}

async function settled(...objects) {
  await cluster.apply(...objects);
  await cluster.settle();
}

describe('a team', () => {
  test('gets a namespace with a quota and a binding to edit, of which only the namespace outlives it', async () => {
    const place = { namespace: 'red' };
    await settled(parent('Team', { name: 'red' }, { members: ['ann'] }));
    expect(await condition('Ready', 'Team', 'red')).toMatchObject({ status: 'True' });
    expect((await cluster.get('ResourceQuota', 'team', place))?.spec?.hard).toEqual({ 'requests.cpu': '2' });

    await settled(parent('Team', { name: 'red' }, { members: ['bob'] }));
    expect(await cluster.get('RoleBinding', 'team', place)).toMatchObject({
      roleRef: { name: 'edit' },
      subjects: [{ name: 'bob' }],
    });

    await cluster.delete('Team', 'red');
    await until(
      async () => [...(await names('RoleBinding', place)), ...(await names('ResourceQuota', place))].length === 0,
    );
    expect((await cluster.get('Namespace', 'red'))?.status?.phase).toBe('Active');
  });

  test('that is named after an existing namespace is refused, and gains nothing there', async () => {
    await cluster.apply(namespace('payments'));
    const before = await cluster.get('Namespace', 'payments');
    await settled(parent('Team', { name: 'payments' }, { members: ['eve'] }));
    await cluster.sweep();
    expect(await condition('Stalled', 'Team', 'payments')).toMatchObject({
      status: 'True',
      message: expect.stringMatching(/Namespace payments.*stillpoint\.dev\/adopt/),
    });
    expect(await names('RoleBinding', { namespace: 'payments' })).toEqual([]);
    expect(await names('ResourceQuota', { namespace: 'payments' })).toEqual([]);
    expect(await cluster.get('Namespace', 'payments')).toEqual(before);

    await cluster.tamper('Namespace', 'payments', ({ metadata }) => {
      metadata.annotations = { 'stillpoint.dev/adopt': 'payments' };
    });
    await cluster.sweep();
    expect(await names('RoleBinding', { namespace: 'payments' })).toEqual(['team']);
  });

  test('has none of the classic faults', () => cluster.check(parent('Team', { name: 'blue' }, { members: ['ann'] })));
});

describe('a database', () => {
  let calls: string[];
  let isDown: boolean;
  const api = createServer(async (request, response) => {
    const plan = await text(request);
    calls.push(`${request.method} ${plan}`.trim());
    response.writeHead(isDown ? 503 : plan === 'huge' ? 400 : 200).end('db.example.com');
  });

  beforeAll(async () => {
    await new Promise((resolve) => api.listen(0, '127.0.0.1', resolve));
    vi.stubEnv('DATABASE_API', `http://127.0.0.1:${api.address().port}`);
  });
  beforeEach(() => {
    calls = [];
    isDown = false;
  });
  afterAll(() => void api.close());

  const app = async (place) => (await cluster.get('Deployment', 'shop', place))?.spec?.template.spec?.containers[0];

  async function complete(job: string, place) {
    await cluster.markReady('Job', job, place);
    await until(async () => (await names('Job', place)).length === 0, 'its TTL to remove the Job');
    await cluster.settle();
  }

  test('is ordered, then migrated once, then rolled, and given back at the end', async () => {
    const place = { namespace: 'orders' };
    await settled(parent('Database', { name: 'shop', ...place }, { version: 1 }));
    expect(calls).toEqual(['PUT small']);
    expect(await names('Job', place)).toEqual(['shop-migrate-1']);
    expect(await app(place)).toBeUndefined();
    expect((await condition('Synced', 'Database', 'shop', place))?.message).toContain('shop-migrate-1');

    await complete('shop-migrate-1', place);
    expect(await app(place)).toMatchObject({ image: 'app:1', env: [{ value: 'db.example.com' }] });
    await cluster.deploy([team, database, isolation]);
    await cluster.settle();
    expect(await names('Job', place)).toEqual([]);
    expect(calls).toEqual(['PUT small']);

    await settled(parent('Database', { name: 'shop', ...place }, { version: 2 }));
    expect(await app(place)).toMatchObject({ image: 'app:1' });
    await complete('shop-migrate-2', place);
    expect(await app(place)).toMatchObject({ image: 'app:2' });

    await cluster.delete('Database', 'shop', place);
    await cluster.settle();
    expect(calls).toEqual(['PUT small', 'PUT small', 'DELETE']);
    expect(await cluster.get('Database', 'shop', place)).toBeUndefined();
  });

  test('is not rolled after a failed migration', async () => {
    const place = { namespace: 'failed' };
    await settled(parent('Database', { name: 'shop', ...place }, { version: 1 }));
    const conditions = ['FailureTarget', 'Failed'].map((type) => ({
      type,
      status: 'True',
      reason: 'BackoffLimitExceeded',
    }));
    const status = { startTime: new Date().toISOString(), conditions };
    await cluster.tamper('Job', 'shop-migrate-1', (job) => Object.assign(job, { status }), place);
    await cluster.settle();
    expect(await condition('Stalled', 'Database', 'shop', place)).toMatchObject({
      status: 'True',
      reason: 'ChildFailed',
    });
    expect(await app(place)).toBeUndefined();
  });

  test('has no children while the API is down, and gets them by itself afterwards', async () => {
    const place = { namespace: 'outage' };
    isDown = true;
    await settled(parent('Database', { name: 'shop', ...place }, { version: 1 }));
    expect((await condition('Synced', 'Database', 'shop', place))?.message).toContain('answered 503');
    expect(await names('Job', place)).toEqual([]);
    isDown = false;
    await until(async () => (await names('Job', place)).length === 1);
  });

  test('is not ordered again after a refusal', async () => {
    const place = { namespace: 'refused' };
    await settled(parent('Database', { name: 'shop', ...place }, { version: 1, plan: 'huge' }));
    await cluster.sweep();
    expect((await condition('Stalled', 'Database', 'shop', place))?.message).toBe('There is no plan "huge".');
    expect(calls).toEqual(['PUT huge']);
  });

  test('has none of the classic faults', () => cluster.check(parent('Database', { name: 'checked' }, { version: 1 })));
});

describe('a labelled Namespace', () => {
  const ISOLATED = { 'example.com/isolated': 'true' };
  const policies = (name: string) => names('NetworkPolicy', { namespace: name });

  test('is isolated for as long as it has the label', async () => {
    await settled(namespace('closed', ISOLATED), namespace('open'));
    expect([await policies('closed'), await policies('open')]).toEqual([['isolation'], []]);
    await settled(namespace('closed'), namespace('open', ISOLATED));
    expect([await policies('closed'), await policies('open')]).toEqual([[], ['isolation']]);
  });

  test('is noticed by the sweep if it gained or lost the label unheard', async () => {
    await settled(namespace('lost', ISOLATED));
    await cluster.withoutEvents(() => cluster.apply(namespace('lost'), namespace('gained', ISOLATED)));
    await cluster.settle();
    expect([await policies('lost'), await policies('gained')]).toEqual([['isolation'], []]);
    await cluster.sweep();
    expect([await policies('lost'), await policies('gained')]).toEqual([[], ['isolation']]);
  });

  test('has none of the classic faults', () => cluster.check(namespace('checked', ISOLATED)));
});
