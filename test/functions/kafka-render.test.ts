import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { render } from 'stillpoint/testing';
import { describe, expect, test } from 'vitest';
import kafka from '../../functions/kafka/index.ts';
import { CERTIFICATES, RECORD } from '../../functions/kafka/names.ts';
import { amountOf } from '../../functions/kafka/quantity.ts';
import { withReplicas } from '../../functions/kafka/replicas.ts';
import { canonicalJson } from '../../shared/kube/json.ts';
import { envIn, kafkaCluster, ownCertificate, propertiesIn } from './support.ts';

const EVERY_FEATURE = {
  tls: {},
  external: { domain: 'kafka.example.com' },
  metrics: { image: 'example.com/exporter', agent: '/agent.jar' },
};

/** They follow from the day and from random keys. */
const withoutStamps = (sets) =>
  sets.map((set) => {
    delete set.spec.template.metadata.annotations[CERTIFICATES];
    return set;
  });

/** Without TLS unless the spec has it, since keys are slow to make. */
const plain = (spec = {}, name = 'k', metadata = {}) =>
  kafkaCluster(name, { ...(!spec.tls && { plaintext: true }), ...spec }, metadata);

async function setsOf(spec = {}, name = 'k', objects = []) {
  const rendered = await render(kafka, plain(spec, name), { objects });
  return [name, `${name}-controller`].map((set) => rendered.child('StatefulSet', set));
}

describe('pods', () => {
  describe('of a cluster that runs', () => {
    const spec = { version: '4.0.0', rack: { topologyKey: 'zone' } };
    const digestOf = (sets) =>
      createHash('sha256')
        .update(canonicalJson(sets.map(({ spec }) => spec.template)))
        .digest('hex')
        .slice(0, 16);
    const editionsOf = ([brokers]) => {
      const { broker, controller } = JSON.parse(brokers.metadata.annotations[RECORD]);
      return [broker.edition, controller.edition];
    };
    async function firstEdition() {
      const [brokers] = await setsOf(spec);
      brokers.metadata.annotations = { [RECORD]: brokers.metadata.annotations[RECORD].replaceAll(',"edition":2', '') };
      return setsOf(spec, 'k', [brokers]);
    }

    test('stay as each edition made them, since any change would restart every cluster', async () => {
      expect(digestOf(await firstEdition())).toBe('5a1417bcb6c7c894');
      expect(digestOf(await setsOf(spec))).toBe('fc2d8f27e3e80740');
      expect(digestOf(await setsOf({ ...spec, ...EVERY_FEATURE }).then(withoutStamps))).toBe('db160dc0a4d38eda');
    });

    test.each([
      [{ replicas: 5, storage: { size: '20Gi' }, networkPolicy: {} }, [undefined, undefined]],
      [{ resources: { limits: { memory: '4Gi' } } }, [2, undefined]],
      [{ version: '4.1.0' }, [2, 2]],
      [{ replicas: 1, version: '4.1.0' }, [undefined, undefined]],
    ])('move to the new edition only if they restart anyway: %j', async (change, editions) => {
      const sets = await setsOf({ ...spec, ...change }, 'k', await firstEdition());
      expect(editionsOf(sets)).toEqual(editions);
      expect(editionsOf(await setsOf({ ...spec, ...change }, 'k', sets))).toEqual(editions);
    });
  });

  test("take the user's variables, volumes and security contexts, and refuse a variable of ours", async () => {
    const template = {
      env: [{ name: 'KAFKA_HEAP_OPTS', value: '-Xmx3g' }],
      volumes: [{ name: 'plugins', emptyDir: {} }],
      volumeMounts: [{ name: 'plugins', mountPath: '/plugins' }],
      securityContext: { runAsNonRoot: true },
      containerSecurityContext: { runAsUser: 7 },
    };
    for (const { spec } of await setsOf({ template })) {
      const { containers, volumes, securityContext } = spec.template.spec;
      const [{ env, volumeMounts, securityContext: containerSecurityContext }] = containers;
      expect({
        env: env.filter(({ name }) => name === 'KAFKA_HEAP_OPTS'),
        volumes: volumes.slice(-1),
        volumeMounts: volumeMounts.slice(-1),
        securityContext,
        containerSecurityContext,
      }).toEqual(template);
    }
    await expect(setsOf({ template: { env: [{ name: 'KAFKA_LOG_DIRS' }] } })).rejects.toThrow('KAFKA_LOG_DIRS is set');
  });

  test("combine the user's template with ours, and controllers share all but labels and spreading", async () => {
    const theirs = { weight: 1, podAffinityTerm: { topologyKey: 'row' } };
    const shared = { tolerations: [{ key: 'kafka', operator: 'Exists' }], nodeSelector: { disk: 'ssd' } };
    const template = {
      ...shared,
      labels: { team: 'data', 'app.kubernetes.io/instance': 'hijacked' },
      annotations: { note: 'kept' },
      affinity: { podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [theirs] } },
    };
    const sets = await setsOf({ template, controllers: { template: { nodeSelector: { size: 'small' } } } });
    const [broker, controller] = sets.map(({ spec }) => spec.template);
    const terms = ({ spec }) => spec.affinity.podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution;
    expect(broker.spec).toMatchObject(shared);
    expect(broker.metadata).toMatchObject({
      labels: { team: 'data', app: 'kafka', ...sets[0].spec.selector.matchLabels },
      annotations: { note: 'kept' },
    });
    expect(terms(broker)).toMatchObject([theirs, { weight: 50 }]);
    expect([controller.spec.tolerations, controller.spec.nodeSelector]).toEqual([
      shared.tolerations,
      { size: 'small' },
    ]);
    expect([controller.metadata.labels.team, terms(controller).length]).toEqual([undefined, 1]);
  });

  test.each([
    [{ limits: { memory: '4Gi' }, requests: { memory: '1Gi' } }, 2048],
    [{ limits: { memory: '2G' } }, 953],
    [{ limits: { memory: 805306368 } }, 320],
    [{ limits: { memory: '512Mi' } }, 128],
    [{ limits: { memory: '64Gi' } }, 6144],
    [{ requests: { memory: '1.5Gi' } }, 768],
    [{}, 1024],
  ])('with %j have a heap of %i MiB', async (resources, heap) => {
    expect(envIn((await setsOf({ resources }))[0]).KAFKA_HEAP_OPTS).toBe(`-Xms${heap}m -Xmx${heap}m`);
  });

  test('of different clusters have different ids, each 16 bytes and with no leading dash', async () => {
    const ids = new Set<string>();
    for (let index = 0; index < 200; index++) ids.add(envIn((await setsOf({}, `k${index}`))[0]).CLUSTER_ID);
    expect([...ids].filter((id) => /^\w[\w-]{21}$/.test(id))).toHaveLength(200);
  });
});

test('quantities have the values that Kubernetes gives them', () => {
  const amounts = {
    '1Ki': 1024,
    '1k': 1000,
    '1500m': 1.5,
    '1M': 1e6,
    '1e3': 1000,
    '1E': 1e18,
    '.5Gi': 2 ** 29,
    12: 12,
  };
  for (const [quantity, amount] of Object.entries(amounts)) expect(amountOf(quantity)).toBe(amount);
});

describe('certificates', () => {
  const HOSTS = ['k-bootstrap.default.svc', '*.k-brokers.default.svc'];

  test("of the user's are not given to the brokers once they have expired", async () => {
    const { secret } = await ownCertificate('mine', ...HOSTS);
    const parent = kafkaCluster('k', { tls: { secret: 'mine' } });
    const { stalled, child } = await render(kafka, parent, { objects: [secret], now: new Date('2049-01-02') });
    const { data } = child('Secret', 'k-kafka-certificates');
    expect(stalled).toContain('has expired');
    expect(data['listener.pem']).toBe(data['node.pem']);
  });

  test("of the user's never shut out a client that the brokers serve", async () => {
    let objects = [];
    async function shown(hosts, spec = {}) {
      const { secret } = await ownCertificate('mine', ...hosts);
      const parent = kafkaCluster('k', { tls: { secret: 'mine' }, ...spec });
      const { stalled, children, child } = await render(kafka, parent, { objects: [secret, ...objects] });
      objects = children;
      const isTaken = atob(child('Secret', 'k-kafka-certificates').data['listener.pem']).includes(
        secret.stringData['tls.crt'].slice(0, 900),
      );
      return [isTaken, stalled?.replace(/.*does not cover /, '')];
    }
    const gap = [HOSTS[0], 'k-0.k-brokers.default.svc', 'k-1.k-brokers.default.svc'];
    expect(await shown(gap)).toEqual([false, 'k-2.k-brokers.default.svc.']);
    expect(await shown(HOSTS)).toEqual([true, undefined]);
    expect(await shown([HOSTS[1]])).toEqual([false, 'k-bootstrap.default.svc.']);
    const outside = { external: { domain: 'example.com' } };
    expect(await shown(HOSTS, outside)).toEqual([true, expect.stringContaining('k-bootstrap.example.com')]);
  });
});

describe('config', () => {
  test.each([
    ['log.dirs', '/tmp'],
    ['broker.rack', 'a'],
    ['advertised.listeners', 'A://b:1'],
    ['a=b', 'c'],
    ['a\nnode.id', '1'],
    ['#a', '1'],
    ['compression.type', 'gzip\nnode.id=1'],
    ['compression.type', 'gzip\r'],
    ['compression.type', 'gzip\\'],
    ['compression.type', '$(id)'],
    ['compression.type', '`id`'],
  ])('refuses %j: %j by name', async (name, value) => {
    await expect(setsOf({ config: { [name]: value } })).rejects.toThrow(`spec.config[${JSON.stringify(name)}]`);
  });

  test('overrides our defaults, reaches both roles, and never becomes an environment variable', async () => {
    for (const set of await setsOf({ config: { 'min.insync.replicas': 1, opts: '-javaagent:x', 'a.b': false } })) {
      expect(propertiesIn(set).filter((line) => /^(min|opts|a\.b)/.test(line))).toEqual([
        'a.b=false',
        'min.insync.replicas=1',
        'opts=-javaagent:x',
      ]);
      expect(envIn(set)).not.toHaveProperty('KAFKA_OPTS');
    }
  });

  test('asks for no more replicas than a small cluster has', async () => {
    const [set] = await setsOf({ replicas: 1 });
    expect(propertiesIn(set).filter((line) => line && !line.endsWith('=1'))).toEqual([]);
  });
});

describe('the next pod to restart', () => {
  const NAMES = ['k-controller-2', 'k-controller-1', 'k-controller-0', 'k-2', 'k-1', 'k-0'];

  /** Each state is a health, with `new` if the pod is current. Pods that are not named are old and ready. */
  async function next(states: Record<string, string>, setStatus = {}, status = {}) {
    const sets = (await setsOf()).map((set) => ({
      ...set,
      metadata: { ...set.metadata, generation: 2 },
      // The counts are stale on purpose.
      status: { observedGeneration: 2, updateRevision: 'new', replicas: 3, readyReplicas: 3, ...setStatus },
    }));
    const pods = [...new Set([...NAMES, ...Object.keys(states)])].flatMap((name) => {
      const is = (word) => (states[name] ?? 'ready').split(' ').includes(word);
      const { labels } = sets[name.includes('controller') ? 1 : 0].spec.template.metadata;
      const at = (hour) => `2030-01-01T0${hour}:00:00Z`;
      const metadata = {
        name,
        labels: { ...labels, 'controller-revision-hash': is('new') ? 'new' : 'old' },
        creationTimestamp: at(is('new') ? 2 : 0),
        deletionTimestamp: is('leaving') ? at(3) : undefined,
      };
      const ready = { type: 'Ready', status: is('ready') || is('leaving') ? 'True' : 'False' };
      const podStatus = {
        conditions: [{ ...ready, lastTransitionTime: at(is('lately') ? 3 : 1) }],
        containerStatuses: [{ name: 'kafka', started: !is('down') }],
      };
      return is('gone') ? [] : { apiVersion: 'v1', kind: 'Pod', metadata, status: podStatus };
    });
    const rendered = await render(kafka, { ...plain(), status }, { objects: [...sets, ...pods] });
    return rendered.delete.map(({ metadata }) => metadata.name);
  }

  test.each([
    [{}, ['k-controller-2']],
    [{ 'k-1': 'gone' }, []],
    [{ 'k-1': 'leaving' }, []],
    [{ 'k-3': 'ready' }, []],
    [{ 'k-controller-2': 'new lagging' }, []],
    [{ 'k-0': 'down' }, ['k-0']],
    [{ 'k-0': 'lagging' }, ['k-0']],
    [{ 'k-0': 'down', 'k-1': 'new down' }, ['k-0']],
    [{ 'k-0': 'lagging', 'k-1': 'new down' }, []],
    [{ 'k-0': 'lagging', 'k-1': 'new lagging' }, ['k-0']],
    [{ 'k-0': 'lagging lately', 'k-1': 'new lagging' }, []],
    [{ 'k-0': 'lagging', 'k-controller-0': 'new down' }, []],
    [{ 'k-controller-0': 'lagging', 'k-0': 'new down' }, ['k-controller-0']],
  ])('given %j is %j', async (states, expected) => {
    expect(await next(states)).toEqual(expected);
  });

  test.each([
    [{ metadataVersion: 30, survey: { lagging: [] } }, {}, ['k-controller-2']],
    [{ metadataVersion: 30, survey: { lagging: [1] } }, {}, ['k-1']],
    [{ metadataVersion: 30, survey: { lagging: [1] } }, { 'k-1': 'new ready' }, []],
    [{ metadataVersion: 30, survey: { lagging: [0, 1] } }, {}, []],
    [{ metadataVersion: 30, survey: { unreachable: 'Timed out.' } }, {}, []],
    [{ metadataVersion: 30, survey: { unreachable: 'Timed out.' } }, { 'k-0': 'down' }, ['k-0']],
    [{ survey: { unreachable: 'Timed out.' } }, {}, ['k-controller-2']],
  ])('given %j and %j is %j', async (status, states, expected) => {
    expect(await next(states, {}, status)).toEqual(expected);
  });

  test("is none while a StatefulSet's status is of an older spec", async () => {
    expect(await next({}, { observedGeneration: 1 })).toEqual([]);
  });

  test('is never a second pod, and is in sync only if all are', async () => {
    const health = fc.oneof(
      { weight: 4, arbitrary: fc.constant('ready') },
      fc.constantFrom('lagging', 'down', 'gone', 'leaving'),
    );
    const state = fc.tuple(health, fc.constantFrom('old', 'new')).map((words) => words.join(' '));
    const property = fc.asyncProperty(
      fc.record(Object.fromEntries(NAMES.map((name) => [name, state]))),
      async (states) => {
        const [chosen, ...more] = await next(states);
        expect(more).toEqual([]);
        if (chosen) expect(states[chosen]).toMatch(/^(ready|lagging|down) old$/);
        const areAllReady = Object.values(states).every((words) => words.startsWith('ready'));
        expect(!!states[chosen]?.startsWith('ready')).toBe(areAllReady && Object.values(states).includes('ready old'));
      },
    );
    await fc.assert(property, { seed: 4, numRuns: 200 });
  });
});

test('a setting that JSON would round is refused by name, and arrives whole in quotes', async () => {
  const largest = '9223372036854775807';
  await expect(setsOf({ config: { 'log.flush.interval.messages': Number(largest) } })).rejects.toThrow(
    'spec.config[log.flush.interval.messages] is an integer beyond',
  );
  expect(JSON.stringify(await setsOf({ config: { 'log.flush.interval.messages': largest } }))).toContain(
    `messages=${largest}`,
  );
});

describe('a change to a cluster that runs', () => {
  const allowed = { annotations: { 'kafka.stillpoint.dev/scale-down-to': '2' } };
  test.each([
    [{ replicas: 2 }, { survey: { brokersInUse: 2 } }, {}, undefined],
    [{ replicas: 2 }, { survey: { brokersInUse: 3 } }, allowed, 'broker 2 holds partitions'],
    [{ replicas: 2 }, { metadataVersion: 30, survey: { unreachable: 'Timed out.' } }, allowed, 'cannot be asked'],
    [{ version: '4.2.1' }, { metadataVersion: 29 }, {}, undefined],
    [{ version: '4.2.1' }, { metadataVersion: 30 }, {}, 'cannot read'],
    [{ image: 'mirror:5000/kafka:4.2.1-patched' }, { metadataVersion: 30 }, {}, 'Kafka 4.2.1 cannot read'],
    [{ image: 'mirror:5000/kafka:latest' }, { metadataVersion: 30 }, {}, undefined],
    [{ version: '4.3.1', image: 'mirror:5000/kafka:4.3.1-patched@sha256:ab' }, {}, {}, undefined],
    [{ version: '4.3.1', image: 'mirror:5000/kafka:4.2.0-patched@sha256:ab' }, {}, {}, 'spec.image is of 4.2.0'],
    [{ external: { domain: 'example.com' } }, {}, {}, 'needs spec.tls'],
  ])('%j, given %j and %j, is refused with: %s', async (spec, status, metadata, words) => {
    const objects = await setsOf();
    const { stalled, child } = await render(kafka, { ...plain(spec, 'k', metadata), status }, { objects });
    expect(stalled).toEqual(words && expect.stringContaining(words));
    expect(canonicalJson(child('StatefulSet', 'k')) === canonicalJson(objects[0])).toBe(!!words);
  });
});

test('a partition keeps its leader and its in-sync replicas, and gains new racks first', () => {
  const brokers = ['a', 'a', 'b', 'b', 'c'].map((rack, id) => ({ id, rack, isFenced: id === 4 }));
  const partition = (index, replicas, more = {}) => ({
    index,
    replicas,
    leader: replicas[0],
    inSync: replicas,
    ...more,
  });
  const placed = (count, ...partitions) => withReplicas(partitions, count, brokers).map(({ replicas }) => replicas);
  expect(placed(2, partition(0, [0]), partition(1, [0]), partition(2, [1, 0]))).toEqual([
    [0, 2],
    [0, 3],
  ]);
  expect(placed(2, partition(0, [0, 1, 2], { leader: 2, inSync: [1, 2] }))).toEqual([[1, 2]]);
  expect(() => placed(5, partition(0, [0]))).toThrow('only 4 brokers run');
});
