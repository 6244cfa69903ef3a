import { render } from 'stillpoint/testing';
import { describe, expect, test } from 'vitest';
import kafka from '../../functions/kafka/index.ts';
import { amountOf } from '../../functions/kafka/model/quantity.ts';
import { canonicalJson } from '../../shared/kube/json.ts';
import { envIn, kafkaCluster, ownCertificate, propertiesIn } from './support.ts';

/** Without TLS unless the spec has it, since keys are slow to make. */
const plain = (spec = {}, name = 'k', metadata = {}) =>
  kafkaCluster(name, { ...(!spec.tls && { plaintext: true }), ...spec }, metadata);

async function setsOf(spec = {}, name = 'k', objects = []) {
  const rendered = await render(kafka, plain(spec, name), { objects });
  return [name, `${name}-controller`].map((set) => rendered.child('StatefulSet', set));
}

describe('pods', () => {
  test.each([
    [{}, undefined, 1000, 0],
    [{}, '1000680000/10000', 1000680000, 2],
    [{ securityContext: { runAsNonRoot: true } }, undefined, undefined, 2],
    [{ containerSecurityContext: { runAsUser: 7 } }, undefined, 1000, 2],
    [{ securityContext: { runAsUser: 1000 } }, '1000680000/10000', 1000, 0],
    [{ securityContext: {}, volumeMounts: [{ name: 'own', mountPath: '/opt/kafka/logs' }] }, undefined, undefined, 1],
  ])('with %j, and the uids %s, run as %s with %i folders to write to', async (template, range, uid, folders) => {
    const annotations = range ? { 'openshift.io/sa.scc.uid-range': range } : {};
    const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'default', annotations } };
    for (const { spec } of await setsOf({ template }, 'k', [namespace])) {
      const { securityContext, volumes } = spec.template.spec;
      expect([securityContext.runAsUser, volumes.filter(({ emptyDir }) => emptyDir).length]).toEqual([uid, folders]);
    }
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
    [{ replicas: 2 }, { survey: { brokersInUse: 3 } }, {}, undefined],
    [
      { replicas: 2 },
      { survey: { brokersInUse: 3, tooWide: { topic: 't', replicas: 3 } } },
      allowed,
      't has 3 replicas',
    ],
    [{ replicas: 2 }, { metadataVersion: 30, survey: { unreachable: 'Timed out.' } }, allowed, 'cannot be asked'],
    [{ version: '4.2.1' }, { metadataVersion: 29 }, {}, undefined],
    [{ version: '4.2.1' }, { metadataVersion: 30 }, {}, 'cannot read'],
    [{ image: 'mirror:5000/kafka:4.2.1-patched' }, { metadataVersion: 30 }, {}, 'Kafka 4.2.1 cannot read'],
    [{ image: 'mirror:5000/kafka:latest' }, { metadataVersion: 30 }, {}, undefined],
    [{ version: '4.3.1', image: 'mirror:5000/kafka:4.3.1-patched@sha256:ab' }, {}, {}, undefined],
    [{ version: '4.3.1', image: 'mirror:5000/kafka:4.2.0-patched@sha256:ab' }, {}, {}, 'spec.image is of 4.2.0'],
    [{ rebalance: { throttle: '10Ki' } }, {}, {}, undefined],
    [{ rebalance: { throttle: '50m' } }, {}, {}, 'throttle is 50m bytes a second'],
    [{ rebalance: { throttle: 0 } }, {}, {}, 'throttle is 0 bytes a second'],
    [{ rebalance: { throttle: '1e30' } }, {}, {}, 'between 10k and 1Ti'],
    [{ external: { domain: 'example.com' } }, {}, {}, 'needs spec.tls'],
    [
      { external: { domain: 'example.com', authentication: 'Certificate' } },
      {},
      {},
      'without spec.tls.clientCertificates',
    ],
  ])('%j, given %j and %j, is refused with: %s', async (spec, status, metadata, words) => {
    const objects = await setsOf();
    const { stalled, child } = await render(kafka, { ...plain(spec, 'k', metadata), status }, { objects });
    expect(stalled).toEqual(words && expect.stringContaining(words));
    expect(canonicalJson(child('StatefulSet', 'k')) === canonicalJson(objects[0])).toBe(!!words);
  });
});
