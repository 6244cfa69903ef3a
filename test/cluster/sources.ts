// What wakes a function on Knative and what must not, told once for each source. Each step builds on those before it.
import { describe, expect, test } from 'vitest';
import { inParallel } from '../../shared/kube/parallel.ts';
import { until } from '../support/until.ts';
import { numbered, plays, registry, secondsOf, useUser } from './user.ts';

describe.runIf(plays('knative')).each(['apiserver', 'builtin'])('--source %s', (source) => {
  const user = useUser(['--source', source]);
  const apart = '--installation=apart';
  const inHome = (apiVersion, kind, name) => ({ apiVersion, kind, namespace: user.operators, name });

  test.for([
    ['--oidc', 'authentication-oidc'],
    ['--retry-after', 'delivery-retryafter'],
  ])('stock Knative lacks what %s needs, so nothing is installed', async ([flag, feature]) => {
    await expect(user.deploy('greeting', flag)).rejects.toThrow(`needs Knative's feature ${feature}`);
    expect(await user.client.get({ apiVersion: 'v1', kind: 'Namespace', name: user.operators })).toBeUndefined();
  });

  test('a kind with an irregular plural is watched, and so is what it reads', async () => {
    await user.deploy('greeting');
    await user.deploy('survey', apart);
    await user.write('Survey', ['count'], {});
    await user.sees('count', '0 pods');
    await user.startTally();
    await user.sees('count', '1 pods');
  });

  test('a function that reads Pods stays at zero, whatever another installation does to its ConfigMaps', async () => {
    await user.hasPods('survey', 0);
    await user.write('Greeting', ['calm'], { text: 'hello' });
    await user.sees('calm', 'hello');
    expect(await user.mostPods('survey', 20)).toBe(0);
  });

  test('what changes while a source restarts is reconciled within a minute', async ({ annotate }) => {
    await user.hasPods('greeting', 0);
    const pods = await user.pods('stillpoint-sources');
    expect(pods).not.toEqual([]);
    await Promise.all(pods.map((pod) => user.client.delete(pod)));
    const seconds = await secondsOf(async () => {
      await user.write('Greeting', numbered('meanwhile', 50), { text: 'hello' });
      await user.settled('Greeting');
    });
    await annotate(`${seconds} s`);
    expect(seconds).toBeLessThanOrEqual(60);
  });

  test.runIf(source === 'builtin')('another image reaches the parents of a function that rests', async () => {
    await user.write('Greeting', ['loud'], { text: 'hello', excited: true });
    await user.sees('loud', 'hello!');
    await user.hasPods('greeting', 0);
    await user.client.patch(inHome('sources.knative.dev/v1', 'PingSource', 'greeting-sweep'), {
      spec: { schedule: '* * * * *' },
    });
    for (const pods of [1, 0]) await user.hasPods('greeting', pods);

    await user.build('greeting-next', 'next');
    await user.client.patch(inHome('serving.knative.dev/v1', 'Service', 'greeting'), [
      { op: 'replace', path: '/spec/template/spec/containers/0/image', value: `${registry}/greeting:next` },
    ]);
    await until(async () => (await user.child('loud')).data.text === 'hello!!!', 'the new release', 180_000);
  });

  test.runIf(source === 'builtin')('needless sweeps are left out, unless the watcher is away', async ({ annotate }) => {
    for (const pods of [0, 1]) await user.hasPods('greeting', pods);
    await annotate(`A sweep kept a pod for ${await secondsOf(() => user.hasPods('greeting', 0))} s.`);
    expect(await user.mostPods('greeting', 130)).toBe(0);

    // A pod that no scheduler takes replaces it. Had it only left its Service, the broker's connection would still reach it.
    const [{ metadata }] = await user.pods('stillpoint-sources');
    await user.client.patch(inHome('sources.knative.dev/v1', 'ContainerSource', 'stillpoint-watcher'), {
      spec: { template: { spec: { schedulerName: 'absent' } } },
    });
    await user.hasPods('stillpoint-sources', 2);
    await user.kubectl('delete', 'replicaset', metadata.ownerReferences[0].name, '--namespace', user.operators);
    await user.hasPods('greeting', 1);
  });

  test.runIf(source === 'builtin')('200 namespaces at most double the time of a deploy', async ({ annotate }) => {
    await user.undeploy('survey', apart);
    await user.undeploy('greeting');
    const timeDeploy = async () => {
      const seconds = await secondsOf(() => user.deploy('greeting', 'poller', 'survey'));
      await user.undeploy('greeting', 'poller', 'survey');
      return seconds;
    };
    const amongNone = await timeDeploy();
    await inParallel(numbered('tenant', 200), user.createNamespace);
    const amongMany = await timeDeploy();
    await annotate(`${amongNone} s among none, and ${amongMany} s among 200`);
    expect(amongMany).toBeLessThanOrEqual(2 * amongNone);
  });
});
