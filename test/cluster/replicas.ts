// Real replicas split the parents, and take over from one that is killed. Each step builds on those before it.
import { describe, expect, test } from 'vitest';
import { conditionOf } from '../../shared/kube/objects.ts';
import { until } from '../support/until.ts';
import { numbered, plays, secondsOf, useUser } from './user.ts';

const CALL = { apiVersion: 'story.stillpoint.dev/v1', kind: 'Call' };
const PARENTS = 150;

describe.runIf(plays('kubernetes'))('replicas', () => {
  const user = useUser(['--target', 'kubernetes']);
  const names = async () => (await user.pods('caller')).map(({ metadata }) => metadata.name).sort();
  const replicasOf = async (namespace) =>
    (await user.client.list(CALL, { namespace })).flatMap(({ status }) => status?.replica ?? []);

  async function requestsSoFar() {
    const metricsOf = (pod) =>
      user.kubectl('get', '--raw', `/api/v1/namespaces/${user.operators}/pods/${pod}:8080/proxy/metrics`);
    const text = (await Promise.all((await names()).map(metricsOf))).join('');
    return [...text.matchAll(/^stillpoint_api_requests_total\{.*\} (\d+)$/gm)].reduce(
      (sum, [, n]) => sum + Number(n),
      0,
    );
  }

  async function settleNew(suffix) {
    const namespace = await user.createNamespace(suffix);
    const before = await requestsSoFar();
    const seconds = await secondsOf(async () => {
      await user.write('Call', numbered('call', PARENTS), {}, namespace);
      await user.settled('Call', namespace);
    });
    return { seconds, requests: (await requestsSoFar()) - before, replicas: await replicasOf(namespace) };
  }

  test('three share the work, with the requests of one', async ({ annotate }) => {
    await user.deploy('caller');
    const one = await settleNew('one');
    await user.kubectl('scale', 'deployment/caller', '--namespace', user.operators, '--replicas', '3');
    await user.hasPods('caller', 3);
    for (const pod of await names())
      await until(async () =>
        (await user.kubectl('logs', '--namespace', user.operators, pod).catch(() => '')).includes('3 replicas share'),
      );

    const three = await settleNew('three');
    await annotate(
      `One took ${one.seconds} s and ${one.requests} requests, and three ${three.seconds} s and ${three.requests}.`,
    );
    expect([...new Set(three.replicas)].sort()).toEqual(await names());
    expect(three.requests).toBeLessThanOrEqual(1.2 * one.requests);
  });

  test("a killed one's parents are taken over", async ({ annotate }) => {
    const namespace = await user.createNamespace('killed');
    const [victim] = await names();
    const writing = user.write('Call', numbered('call', PARENTS), {}, namespace);
    await until(async () => (await replicasOf(namespace)).includes(victim));
    await user.kubectl('delete', 'pod', victim, '--namespace', user.operators, '--force', '--grace-period', '0');
    await writing;
    const unsynced = async () =>
      (await user.client.list(CALL, { namespace })).filter((call) => conditionOf(call, 'Synced')?.status !== 'True');
    expect((await unsynced()).length).toBeGreaterThan(2);

    // The two that were in their effect may have to wait for their Leases.
    const most = await secondsOf(() => until(async () => (await unsynced()).length <= 2));
    const rest = await secondsOf(() => user.settled('Call', namespace));
    await annotate(`All but two were done ${most} s after the kill, and those ${rest} s later.`);
  });
});
