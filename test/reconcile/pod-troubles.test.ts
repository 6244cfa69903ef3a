// Kubernetes' own controllers make the pods. No scheduler or kubelet runs, so the tests write what those would.
import { beforeAll, describe, expect, test } from 'vitest';
import { troubleInEvents, troubleInStatus, troubleToCreate } from '../../shared/apply/pod-trouble.ts';
import { refOf } from '../../shared/kube/objects.ts';
import { sweepToTheEnd } from '../runtime/support.ts';
import { useCluster } from '../support/cluster.ts';
import { installThings, kind, manualClock, object, scene, thingFunction, workload } from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';

const NOW = Date.UTC(2030, 0, 1);
const ago = (seconds) => new Date(NOW - seconds * 1000).toISOString();
const container = (fields) => ({
  containerStatuses: [{ name: 'app', image: 'x', imageID: '', ready: false, restartCount: 0, ...fields }],
});
const waiting = (reason, message, fields) => container({ state: { waiting: { reason, message } }, ...fields });
const SCHEDULED = { conditions: [{ type: 'PodScheduled', status: 'True' }] };
const PULL = 'cannot pull the image example.com/app:1 (ImagePullBackOff)';

describe('in words', () => {
  const wordsFor = (status, restartPolicy = 'Always') =>
    troubleInStatus(object('Pod', 'a', { spec: { restartPolicy, containers: [{ name: 'app' }] }, status }), NOW)?.words;
  const exit = { exitCode: 137, reason: 'OOMKilled', message: 'password', startedAt: ago(9), finishedAt: ago(5) };
  const crashed = { restartCount: 2, lastState: { terminated: exit } };

  test('a crash loop reads the same at each of its steps, and quotes no container', () => {
    const steps = [
      waiting('CrashLoopBackOff', 'back-off 20s restarting', crashed),
      container({ ...crashed, state: { running: {} } }),
      container({ ...crashed, restartCount: 3, state: { terminated: exit } }),
      { initContainerStatuses: waiting('CrashLoopBackOff', '', crashed).containerStatuses },
    ];
    expect(new Set(steps.map((status) => wordsFor(status)))).toEqual(
      new Set(['keeps crashing (CrashLoopBackOff): container app exited with code 137 (OOMKilled)']),
    );
  });

  test.each([
    ['is being created', waiting('ContainerCreating')],
    ['has restarted once', container({ ...crashed, restartCount: 1, state: { running: {} } })],
    ['crashed long ago', container({ restartCount: 5, lastState: { terminated: { finishedAt: ago(900) } } })],
    [
      'has finished its init container',
      { initContainerStatuses: [{ restartCount: 1, state: { terminated: { exitCode: 0 } } }] },
    ],
  ])('a pod that %s has no trouble', (_, status) => expect(wordsFor(status)).toBeUndefined());

  test('a failed mount is over once an image is pulled', () => {
    const message = 'MountVolume.SetUp failed for volume "v" : configmap "page" not found';
    const events = [{ reason: 'FailedMount', message, lastTimestamp: ago(1) }];
    expect(troubleInEvents(events).words).toBe('cannot mount a volume (FailedMount): configmap "page" not found');
    expect(troubleInEvents([...events, { reason: 'Pulling' }])).toBeUndefined();
  });

  test("a webhook's words are left out", () => {
    expect(troubleToCreate('Error creating: admission webhook "a.b" denied the request: TOKEN=abcd').words).toBe(
      'cannot create a pod (FailedCreate): admission webhook "a.b" denied the request',
    );
  });
});

describe('in the status', () => {
  const cluster = useCluster({ controllerManager: true, withoutControllers: ['nodelifecycle', 'podgc'] });
  const proxy = useProxy(cluster);
  beforeAll(async () => {
    await installThings(cluster);
    await cluster.client.create({ apiVersion: 'v1', kind: 'Node', metadata: { name: 'node' } });
    await cluster.client.patch({ apiVersion: 'v1', kind: 'Node', name: 'node' }, { spec: { taints: null } });
  });
  const owns = ['Deployment', 'StatefulSet', 'DaemonSet', 'Job', 'Pod', 'Secret'].map((name) => kind(name));
  const fn = thingFunction({ owns });
  const looks = ({ requests }) => requests.filter(({ path }) => /\/(pods|events)$/.test(path));
  // The sentence before it follows the workload's status, which its controller writes in several steps.
  const aboutThePod = ({ message, ...condition }) => [condition, message.slice(message.indexOf('. Pod '))];
  const dueOf = ({ parent }) => Date.parse(parent.status.stillpoint.due);

  async function start() {
    const clock = manualClock(Date.now());
    const it = await scene(cluster, proxy, fn, { clock });
    await until(() => it.get('ServiceAccount', 'default'));
    const pod = () => until(async () => (await cluster.client.list(kind('Pod'), { namespace: it.namespace }))[0]);
    return {
      ...it,
      clock,
      pod,
      report: async (status) => it.setStatus('Pod', (await pod()).metadata.name, { ...SCHEDULED, ...status }),
      saying: (words) =>
        until(async () => {
          const result = await it.reconcile();
          return result.ready.message.includes(words) && result;
        }, words),
      event: (about, reason, message) =>
        it.given(
          object('Event', reason.toLowerCase(), {
            involvedObject: { ...refOf(about), uid: about.metadata.uid },
            reason,
            message,
          }),
        ),
    };
  }

  const child = (type, fields) =>
    type === 'Pod'
      ? object('Pod', 'web', { spec: workload('Job', 'web').spec.template.spec })
      : workload(type, 'web', fields);

  test.each(['Deployment', 'StatefulSet', 'DaemonSet', 'Job', 'Pod'])('a %s that cannot pull', async (type) => {
    const it = await start();
    const created = await it.desire([child(type)]);
    expect([looks(created).filter(({ write }) => !write), dueOf(created)]).toEqual([[], Number.NaN]);
    const pod = await it.report(waiting('ErrImagePull', 'rpc error: https://blobs.example.com?signature=abc'));
    const { ready } = await it.saying(PULL);
    expect(ready.message).toMatch(
      new RegExp(`^${type} \\S+ [^.]+\\. Pod ${pod.metadata.name} cannot [^:]+:1 \\(\\w+\\)\\.$`),
    );

    await it.report(waiting('ImagePullBackOff', 'Back-off pulling image'));
    const again = await it.reconcile();
    expect([aboutThePod(again.ready), dueOf(again)]).toEqual([aboutThePod(ready), Number.NaN]);
  });

  test.each(['Deployment', 'StatefulSet', 'DaemonSet', 'Job'])('a %s beyond its quota', async (type) => {
    const it = await start();
    const hard = { pods: '0' };
    await it.given({ apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name: 'none' }, spec: { hard } });
    await until(async () => (await it.get({ apiVersion: 'v1', kind: 'ResourceQuota' }, 'none')).status.used);
    await it.desire([child(type)]);
    expect((await it.saying('quota')).ready.message).toContain(
      `. ${type} ${it.namespace}/web cannot create a pod (FailedCreate): exceeded quota: none, requested: pods=1, limited: pods=0.`,
    );
  });

  test('the parent comes back while a pod is young, and then only the sweep looks', async () => {
    const it = await start();
    await it.desire([child('Deployment')]);
    await until(async () => (await it.get('Deployment', 'web')).status.updatedReplicas === 1);
    const message = '0/1 nodes are available: 1 Insufficient cpu. preemption: 0/1 nodes are available: 1 No victims.';
    await it.report({ conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message }] });
    let result = await it.saying('cannot be scheduled (Unschedulable): 0/1 nodes are available: 1 Insufficient cpu.');
    const [{ ready }, ages] = [result, []];
    for (const born = Date.parse((await it.pod()).metadata.creationTimestamp); dueOf(result); ) {
      it.clock.time = dueOf(result);
      ages.push((it.clock.time - born) / 1000);
      result = await it.reconcile();
    }
    expect([ages, aboutThePod(result.ready)]).toEqual([[5, 15, 30, 60, 120, 300, 600], aboutThePod(ready)]);

    proxy.reset();
    await sweepToTheEnd(it.instance());
    expect(proxy.requests.filter(({ path }) => path.includes(`/${it.namespace}/things/`))).toEqual([]);
    await it.report(waiting('ErrImagePull'));
    await sweepToTheEnd(it.instance());
    expect(JSON.stringify((await it.parent()).status.conditions)).toContain(PULL);
  });

  test("the reason follows the function's own message, and a missing right costs nothing else", async () => {
    const it = await start();
    await it.desire([child('StatefulSet')], { ready: false, message: 'Waiting for broker 0' });
    await it.report(waiting('CreateContainerConfigError', 'secret "login" not found'));
    expect((await it.saying('login')).ready.message).toBe(
      'Waiting for broker 0. Pod web-0 cannot start container app (CreateContainerConfigError): secret "login" not found.',
    );
    proxy.intercept = ({ path }) => (path.endsWith('/pods') ? { code: 403 } : undefined);
    const refused = await it.reconcile();
    expect([refused.ready.message, refused.synced.status, dueOf(refused)]).toEqual([
      'Waiting for broker 0.',
      'True',
      Number.NaN,
    ]);
  });

  test('a rollout whose new pod is stuck is not said to stop old ones, and no Secret is quoted', async () => {
    const it = await start();
    await it.desire([child('Deployment')]);
    const old = await it.report({ phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] });
    expect(
      looks(await until(async () => ((await it.reconcile()).ready.status === 'True' ? it.reconcile() : undefined))),
    ).toEqual([]);

    const registry = object('Secret', 'registry', { stringData: { host: 'hidden.example.com' } });
    await it.desire([registry, child('Deployment', { container: { image: 'hidden.example.com/app:2' } })]);
    const { metadata } = await until(async () =>
      (await cluster.client.list(kind('Pod'), { namespace: it.namespace })).find(
        (pod) => pod.metadata.uid !== old.metadata.uid,
      ),
    );
    await it.setStatus('Pod', metadata.name, { ...SCHEDULED, ...waiting('ErrImagePull') });
    await it.saying(`web is waiting for its new pods. Pod ${metadata.name} cannot pull the image ***/app:2 (`);
  });

  test('Events tell of a missing ConfigMap, and of a claim that gets no volume', async () => {
    const [mounting, claiming] = [await start(), await start()];
    await mounting.desire([child('Deployment', { pod: { nodeName: 'node' } })]);
    const pod = await mounting.report(waiting('ContainerCreating'));
    await mounting.event(pod, 'FailedMount', 'MountVolume.SetUp failed for volume "v" : configmap "page" not found');
    await mounting.saying('cannot mount a volume (FailedMount): configmap "page" not found.');

    const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }];
    await claiming.desire([child('Deployment', { pod: { volumes } })]);
    const claim = object('PersistentVolumeClaim', 'data', { metadata: { namespace: claiming.namespace } });
    await claiming.event(claim, 'ProvisioningFailed', 'request 1234 failed');
    await claiming.saying('waits for claim data, which is not bound (ProvisioningFailed).');
  });
});
