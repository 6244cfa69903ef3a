import fc from 'fast-check';
import { defineOperator } from 'stillpoint';
import { describe, expect, test } from 'vitest';
import * as z from 'zod';
import { ALARM_DATA, FUNCTION_LABEL, RELEASE_ANNOTATION } from '../../shared/definition/names.ts';
import { manifestsOf } from '../../shared/deploy/manifests.ts';
import { guessedPlural } from '../../shared/events/encode-change.ts';
import { CONFIG_MAP, DEPLOYMENT, functionNamed, NAMESPACE, SECRET } from './support/functions.ts';

const RESTARTS = expect.objectContaining(DEPLOYMENT);
const OPTIONS = { namespace: 'ops', registry: 'registry.example/acme' };
const childrenOf = (...values) => ({ matchExpressions: [{ key: FUNCTION_LABEL, operator: 'In', values }] });

function generate(functions, options = {}, cluster = undefined) {
  const { objects, warnings } = manifestsOf(functions, { ...OPTIONS, ...options }, cluster);
  const all = (kind) => objects.filter((object) => object.kind === kind);
  return {
    objects,
    warnings,
    all,
    source: (mode) => all('ApiServerSource').find(({ spec }) => spec.mode === mode)?.spec,
    pod: () => all('Service')[0].spec.template.spec,
    env: () => Object.fromEntries(all('Service')[0].spec.template.spec.containers[0].env.map((v) => [v.name, v.value])),
    /** Such as `shop: get,list configmaps`, where `*` is the whole cluster. */
    rights: (account) =>
      [...all('ClusterRole'), ...all('Role')]
        .filter(({ metadata }) => metadata.name === `stillpoint:ops:${account}`)
        .flatMap(({ metadata, rules }) =>
          rules.map(
            (rule) =>
              `${metadata.namespace ?? '*'}: ${rule.verbs} ${rule.resources}${rule.resourceNames ? ` ${rule.resourceNames}` : ''}`,
          ),
        ),
  };
}

describe('the sources', () => {
  test('two serve any number of functions', () => {
    const { all, source } = generate([
      functionNamed('a', { owns: [CONFIG_MAP, SECRET] }),
      functionNamed('b', { owns: [CONFIG_MAP], reads: [{ ...DEPLOYMENT, labels: { tier: 'web' } }] }),
    ]);
    expect(all('ApiServerSource')).toHaveLength(2);
    expect(source('Resource').resources).toEqual([
      { apiVersion: 'a.example.com/v1', kind: 'Thing' },
      { apiVersion: 'b.example.com/v1', kind: 'Thing' },
      { ...CONFIG_MAP, selector: childrenOf('a', 'b') },
      RESTARTS,
    ]);
    expect(source('Reference').resources).toEqual([
      { ...DEPLOYMENT, selector: { matchLabels: { tier: 'web' } } },
      { ...SECRET, selector: childrenOf('a', 'b') },
    ]);
  });

  test('a source with nothing to watch is left out, since Knative refuses it', () => {
    expect(generate([functionNamed('a')]).source('Reference')).toBeUndefined();
  });

  test('a kind that is read with `watch: false` may be read, and is in no source', () => {
    const { source, rights } = generate([functionNamed('a', { reads: [{ ...DEPLOYMENT, watch: false }] })]);
    expect(source('Reference')).toBeUndefined();
    expect(rights('a')).toContain('*: get,list deployments');
  });

  test('a kind that is read with labels in `watch` is in the source only with those, and its own', () => {
    const reads = [{ ...DEPLOYMENT, labels: { team: 'a' }, watch: { wake: 'yes' } }];
    expect(generate([functionNamed('a', { reads })]).source('Reference').resources).toEqual([
      { ...DEPLOYMENT, selector: { matchLabels: { team: 'a', wake: 'yes' } } },
    ]);
  });

  test('a foreign parent is selected by its labels, and a Secret is only ever named', () => {
    const parent = (type) => functionNamed('a', { resource: { ...type, labels: { copy: 'yes' } }, owns: [] });
    const selector = { matchLabels: { copy: 'yes' } };
    expect(generate([parent(NAMESPACE)]).source('Resource').resources).toEqual([{ ...NAMESPACE, selector }, RESTARTS]);
    const secrets = generate([parent(SECRET)]);
    expect(secrets.source('Resource')).toBeUndefined();
    expect(secrets.source('Reference').resources).toEqual([{ ...SECRET, selector }, RESTARTS]);
    expect(secrets.all('CustomResourceDefinition')).toEqual([]);
  });

  test('a watch that a wider one covers is dropped, so that no event is doubled', () => {
    const reading = (name, labels) => functionNamed(name, { owns: [SECRET], reads: [{ ...SECRET, labels }] });
    const [one, both, other] = [reading('a', { x: '1' }), reading('b', { x: '1', y: '2' }), reading('c', { x: '2' })];
    expect(
      generate([one, both, other])
        .source('Reference')
        .resources.map(({ selector }) => selector),
    ).toEqual([{ matchLabels: { x: '1' } }, { matchLabels: { x: '2' } }, childrenOf('a', 'b', 'c')]);
    expect(generate([one, reading('d', {})]).source('Reference').resources).toEqual([SECRET]);
  });

  test('the order of functions and of their kinds changes no source, so no adapter restarts', () => {
    const kinds = [CONFIG_MAP, SECRET, DEPLOYMENT];
    const shuffled = (list) => fc.shuffledSubarray(list, { minLength: list.length });
    const sources = (names, owns, options = {}) =>
      generate(
        names.map((name) => functionNamed(name, { owns, reads: owns })),
        options,
      ).all('ApiServerSource');
    const expected = sources(['a', 'b', 'c'], kinds);
    fc.assert(
      fc.property(shuffled(['a', 'b', 'c']), shuffled(kinds), (names, owns) => {
        expect(sources(names, owns, { tag: 'next', retryAfter: true })).toEqual(expected);
      }),
      { seed: 1, numRuns: 20 },
    );
  });

  test.each([
    [undefined, {}],
    [['ops'], undefined],
    [
      ['b', 'a', 'b'],
      { matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'In', values: ['a', 'b'] }] },
    ],
  ])('watching %j selects %j', (watchNamespaces, selector) => {
    expect(generate([functionNamed('a')], { watchNamespaces }).source('Resource').namespaceSelector).toEqual(selector);
  });

  test.each([
    ['Redis', 'redises'],
    ['Gateway', 'gatewaies'],
    ['Endpoints', 'endpoints'],
    ['Sandbox', 'sandboxs'],
  ])('Knative takes the plural of %s to be %s', (kind, plural) => {
    expect(guessedPlural(kind)).toBe(plural);
  });

  test('a kind whose plural Knative gets wrong goes to the watcher, unless there is no image', () => {
    const gateway = { apiVersion: 'gateway.networking.k8s.io/v1', kind: 'Gateway' };
    const functions = [functionNamed('a', { owns: [gateway] })];
    const { source, warnings, rights, all } = generate(functions);
    expect(source('Resource').resources.map(({ kind }) => kind)).toEqual(['Thing', 'Deployment']);
    expect(warnings).toEqual([]);
    expect(all('ContainerSource')[0].spec.template.spec.containers[0].image).toBe('registry.example/acme/a:latest');
    expect(rights('stillpoint-sources')).toContain('*: get,list,watch gateways');
    expect(generate(functions, { url: 'https://a.example/' }).warnings).toEqual([
      expect.stringMatching(/Gateway .* is not watched/),
    ]);
  });

  test('--source builtin is one pod for any number of functions, with no source that knows of namespaces', () => {
    const { objects } = generate([functionNamed('a'), functionNamed('b', { reads: [SECRET] })], { source: 'builtin' });
    expect(objects.map(({ kind }) => kind).filter((kind) => /(ApiServer|Container)Source/.test(kind))).toEqual([
      'ContainerSource',
    ]);
  });

  test("adapters' restarts are watched from the installation's namespace, even where nothing else is", () => {
    const { all, rights } = generate([functionNamed('a')], { watchNamespaces: ['shop'] });
    expect(all('ApiServerSource')[1].spec).toMatchObject({ resources: [DEPLOYMENT] });
    expect(all('ApiServerSource')[1].spec).not.toHaveProperty('namespaceSelector');
    expect(rights('stillpoint-sources').filter((right) => right.startsWith('ops'))).toEqual([
      'ops: get,list,watch deployments',
    ]);
  });

  test("without a cluster to ask, someone else's CRD is named as a prerequisite", () => {
    const certificate = { apiVersion: 'cert-manager.io/v1', kind: 'Certificate' };
    expect(generate([functionNamed('a', { owns: [certificate, CONFIG_MAP] })]).warnings).toEqual([
      expect.stringContaining('Install Certificate (cert-manager.io/v1) before'),
    ]);
  });

  test("the sweep fires every ten minutes and has no data, or as set; the alarm is the function's to set", () => {
    const [alarm, sweep] = generate([functionNamed('a')]).all('PingSource');
    expect(alarm.spec).not.toHaveProperty('schedule');
    expect(alarm.spec).toMatchObject({ data: ALARM_DATA, timezone: 'UTC' });
    expect(sweep.spec.schedule).toBe('*/10 * * * *');
    expect(sweep.spec).not.toHaveProperty('data');
    const every = (sweepInterval) =>
      generate([functionNamed('a', { settings: { sweepInterval } })]).all('PingSource')[1];
    expect(['30m', '1h', '6h'].map((each) => every(each).spec.schedule)).toEqual([
      '*/30 * * * *',
      '0 */1 * * *',
      '0 */6 * * *',
    ]);
    for (const uneven of ['0s', '30s', '7m', '90m', '2d']) expect(() => every(uneven)).toThrow('divide an hour');
  });
});

describe('rights', () => {
  test('a plain function may do no more than this', () => {
    expect(generate([functionNamed('a')], { watchNamespaces: ['shop'] }).rights('a')).toEqual([
      'ops: get,patch pingsources a-alarm',
      'ops: get,create,patch configmaps a-rollout',
      'ops: get serviceaccounts a',
      'ops: get services a',
      'shop: get,list,watch,patch things',
      'shop: update things/status',
      'shop: update things/finalizers',
      'shop: get,list,create,patch,delete configmaps',
      'shop: create events',
    ]);
  });

  test('watching a list takes no cluster-wide right, and a binding in each namespace', () => {
    const { all, rights } = generate([functionNamed('a')], { watchNamespaces: ['shop', 'blog'] });
    expect([...all('ClusterRole'), ...all('ClusterRoleBinding')]).toEqual([]);
    expect(all('RoleBinding').map(({ metadata }) => metadata.namespace)).toEqual([
      'blog',
      'blog',
      'ops',
      'ops',
      'shop',
      'shop',
    ]);
    expect(rights('stillpoint-sources')).toContain('blog: get,list,watch configmaps');
  });

  test.each([
    ['finalize', { finalize: () => undefined }, ['ops: get,list,create,update,delete leases']],
    ['effect', { effect: () => undefined }, ['ops: get,list,create,update,delete leases']],
    ['reads', { reads: [SECRET] }, ['*: get,list secrets']],
    ['delete', { reads: [{ ...SECRET, delete: true }] }, ['*: get,list,delete secrets']],
    ['patch', { reads: [{ ...SECRET, patch: true }] }, ['*: get,list,patch secrets']],
    [
      'rbac',
      {
        rbac: [
          {
            apiGroups: ['rbac.authorization.k8s.io'],
            resources: ['clusterroles'],
            verbs: ['bind'],
            resourceNames: ['edit'],
          },
        ],
      },
      ['*: bind clusterroles edit'],
    ],
  ])('%s adds only what it needs', (_, declared, added) => {
    const plain = generate([functionNamed('a')]).rights('a');
    const rights = generate([functionNamed('a', declared)]).rights('a');
    expect(rights.filter((right) => !plain.includes(right))).toEqual(added);
  });

  test('only the kinds that reach out are granted beyond the watched namespaces, with a warning', () => {
    const fn = functionNamed('a', { owns: [CONFIG_MAP, { ...SECRET, anywhere: true }] });
    const { rights, warnings } = generate([fn], { watchNamespaces: ['shop'] });
    expect(rights('a').filter((right) => right.startsWith('*'))).toEqual(['*: get,list,create,patch,delete secrets']);
    expect(warnings).toEqual([expect.stringContaining('a reaches beyond the watched namespaces')]);
  });

  test('a foreign, cluster-scoped parent has no status to write, and its Events go to default', () => {
    const fn = functionNamed('a', { resource: { ...NAMESPACE, labels: { team: 'yes' } } });
    expect(generate([fn]).rights('a')).toEqual([
      '*: get,list,watch,patch namespaces',
      '*: get,list,create,patch,delete configmaps',
      'default: create events',
      'ops: get,patch pingsources a-alarm',
      'ops: get,create,patch configmaps a-rollout',
      'ops: get serviceaccounts a',
      'ops: get services a',
    ]);
  });

  test('the CRDs of custom kinds may be read by name, unless the installation is confined to namespaces', () => {
    const issuer = { apiVersion: 'cert-manager.io/v1', kind: 'Issuer' };
    const fn = functionNamed('a', { owns: [CONFIG_MAP, issuer], reads: [issuer, DEPLOYMENT] });
    const onCrds = (options) =>
      generate([fn], options)
        .rights('a')
        .filter((right) => right.includes('definitions'));
    expect(onCrds({})).toEqual(['*: get customresourcedefinitions issuers.cert-manager.io']);
    expect(onCrds({ watchNamespaces: ['shop'] })).toEqual([]);
  });
});

describe('delivery', () => {
  test('by default nothing needs a feature flag, and the Broker is asynchronous', () => {
    const { all, objects } = generate([functionNamed('a')]);
    expect(JSON.stringify(objects)).not.toMatch(/retryAfterMax|audience|fieldRef/);
    expect(all('Broker')[0].metadata.annotations['messaging.knative.dev/async-handler']).toBe('true');
    expect(all('Trigger').map(({ spec }) => spec.delivery)).toEqual(
      Array(3).fill({ retry: 10, backoffPolicy: 'exponential', backoffDelay: 'PT0.2S', timeout: 'PT300S' }),
    );
  });

  test.each([
    ['3m', 450, 0],
    ['1h', 600, 1],
  ])('a reconcile of %s gets a request of %i s', (timeout, seconds, warningCount) => {
    const { all, pod, warnings } = generate([functionNamed('a', { settings: { timeout } })]);
    expect(pod()).toMatchObject({ timeoutSeconds: seconds, responseStartTimeoutSeconds: seconds });
    expect(all('Trigger')[0].spec.delivery.timeout).toBe(`PT${seconds}S`);
    expect(warnings).toHaveLength(warningCount);
  });

  test("on someone else's Broker, only our own sources' changes pass", () => {
    const { all, source } = generate([functionNamed('a')], { broker: 'kafka' });
    expect(all('Broker')).toEqual([]);
    expect(source('Resource').sink.ref.name).toBe('kafka');
    expect(all('Trigger')[0].spec).toMatchObject({ broker: 'kafka' });
    expect(all('Trigger')[0].spec.filters).toContainEqual({ exact: source('Resource').ceOverrides.extensions });
  });

  test('Retry-After and a dead-letter sink reach both the Triggers and the function', () => {
    const { all, env } = generate([functionNamed('a')], { retryAfter: true, deadLetterSink: 'http://dead.ops.svc/' });
    const delivery = { retryAfterMax: 'PT60S', deadLetterSink: { uri: 'http://dead.ops.svc/' } };
    expect(all('Trigger').map(({ spec }) => spec)).toMatchObject(Array(3).fill({ delivery }));
    expect(env().STILLPOINT_RETRY_AFTER).toBe('true');
  });

  // The names are those that Knative's own GetOIDCServiceAccountNameForResource returns.
  test.each([
    ['a', 'a-changes-oidc-eventing.knative.dev-trigger'],
    ['twenty-two-characters1', 'twenty-two-characters1-changes93108bc4cb13d5e2e896e57bad715c6d'],
    ['a-function-whose-name-has-forty-letters1', 'a-function-whose-name-has-fortycecf7774163f53f710789f20df6d3416'],
  ])('with OIDC, %s admits the account %s', (name, account) => {
    const { all, env } = generate([functionNamed(name)], { oidc: true });
    expect(env().STILLPOINT_AUTH_SUBJECTS.split(',')[0]).toBe(`system:serviceaccount:ops:${account}`);
    expect(all('Trigger')[0].spec.subscriber.audience).toBe(env().STILLPOINT_AUTH_AUDIENCE);
  });

  test('a function at a URL gets authenticated Triggers and a token, and no Service', () => {
    const { all } = generate([functionNamed('a')], { url: 'https://a.example/', registry: undefined });
    expect([...all('Service'), ...all('SinkBinding')]).toEqual([]);
    expect(all('Trigger')[0].spec.subscriber).toEqual({
      uri: 'https://a.example/',
      audience: 'stillpoint.dev/function/ops/a',
    });
    expect(all('Secret')).toMatchObject([{ type: 'kubernetes.io/service-account-token' }]);
    expect(JSON.stringify([all('ServiceAccount'), all('Role')])).not.toMatch(/release|serviceaccounts/);
  });
});

describe('the Service', () => {
  test("is cluster-local, confined, and follows the function's settings", () => {
    const settings = {
      concurrency: 4,
      minScale: 1,
      maxScale: 3,
      env: { PRICE: '$(HOME) $$5', KEY: { secret: 'api', key: 'key' } },
      secrets: ['all'],
      imagePullSecrets: ['pull'],
      accountAnnotations: { 'iam.example/role': 'operator' },
      resources: { limits: { memory: '1Gi', cpu: 0.5 } },
    };
    const { all, pod } = generate([functionNamed('a', { settings })], { tag: '1.0' });
    expect(all('Service')[0].metadata.labels['networking.knative.dev/visibility']).toBe('cluster-local');
    expect(Object.values(all('Service')[0].spec.template.metadata.annotations).slice(0, 3)).toEqual(['1', '3', '4']);
    expect(all('ServiceAccount')[0].metadata.annotations).toMatchObject(settings.accountAnnotations);
    expect(pod().imagePullSecrets).toEqual([{ name: 'pull' }]);
    expect(pod().containers[0]).toMatchObject({
      image: 'registry.example/acme/a:1.0',
      env: [
        { name: 'PRICE', value: '$$(HOME) $$$$5' },
        { name: 'KEY', valueFrom: { secretKeyRef: { name: 'api', key: 'key' } } },
        { name: 'STILLPOINT_NAMESPACE', value: 'ops' },
        { name: 'STILLPOINT_ACCOUNT', value: 'a' },
        { name: 'STILLPOINT_RELEASE' },
      ],
      envFrom: [{ secretRef: { name: 'all' } }],
      resources: { limits: { memory: '1Gi', cpu: '0.5' } },
      securityContext: { runAsNonRoot: true, readOnlyRootFilesystem: true },
    });
  });

  test('is named by its ServiceAccount, and its release follows the image and the settings', () => {
    const releaseOf = (tag, settings = {}) => {
      const { all, env } = generate([functionNamed('a', { settings })], { tag });
      expect(all('ServiceAccount')[0].metadata.annotations[RELEASE_ANNOTATION]).toBe('Service');
      return env().STILLPOINT_RELEASE;
    };
    expect(new Set([releaseOf('1'), releaseOf('2'), releaseOf('1', { env: { A: 'b' } }), releaseOf('1')]).size).toBe(3);
  });

  test('nothing carries the label of children, or a sweep would prune its own installation', () => {
    const { objects } = generate([functionNamed('a', { owns: [{ apiVersion: 'v1', kind: 'ServiceAccount' }] })]);
    expect(objects.filter(({ metadata }) => metadata.labels?.[FUNCTION_LABEL])).toEqual([]);
  });
});

describe("what users' resources depend on", () => {
  const spec = z.object({ text: z.string() });
  const converted = functionNamed('a', {
    own: { versions: { v1alpha1: { spec, up: (same) => same, down: (same) => same } } },
  });
  const keptOf = (...given) =>
    generate(...given)
      .objects.filter(
        ({ metadata: { annotations = {} } }) =>
          annotations['kustomize.toolkit.fluxcd.io/prune'] === 'disabled' &&
          annotations['helm.sh/resource-policy'] === 'keep' &&
          annotations['argocd.argoproj.io/sync-options'].includes('Prune=false,Delete=false'),
      )
      .map(({ kind }) => kind);

  test('is never pruned, and all else may be', () => {
    expect(keptOf([functionNamed('a', { admit() {} })])).toEqual([
      'Namespace',
      'CustomResourceDefinition',
      'ValidatingAdmissionPolicy',
      'ValidatingAdmissionPolicyBinding',
    ]);
  });

  test('includes the pod that converts them, and no policy where the cluster has none', () => {
    expect(keptOf([converted], { lacksPolicies: true }).join(' ')).toBe(
      'Namespace CustomResourceDefinition ServiceAccount ClusterRole ClusterRoleBinding Role RoleBinding Service Deployment PodDisruptionBudget',
    );
  });
});

describe('an operator', () => {
  const functions = [functionNamed('a', { settings: { timeout: '3m' } }), functionNamed('b', { owns: [SECRET] })];
  const operator = defineOperator({ name: 'both', functions });
  const names = (objects) => objects.map(({ metadata }) => metadata.name);

  test('is one Service and one account, and each function keeps its Triggers and pings', () => {
    const { all, pod, rights, env } = generate([operator], { oidc: true });
    const apart = generate(functions);
    expect(names([...all('Service'), ...all('ServiceAccount')])).toEqual(['both', 'both', 'stillpoint-sources']);
    expect(pod()).toMatchObject({ timeoutSeconds: 450, containers: [{ image: 'registry.example/acme/both:latest' }] });
    for (const kind of ['Trigger', 'PingSource']) expect(names(all(kind))).toEqual(names(apart.all(kind)));
    for (const kind of ['ApiServerSource', 'CustomResourceDefinition']) expect(all(kind)).toEqual(apart.all(kind));
    const granted = (list) => new Set(list.filter((right) => !right.includes('get service')));
    expect(granted(rights('both'))).toEqual(granted([...apart.rights('a'), ...apart.rights('b')]));
    expect(all('Trigger').at(-1).spec.subscriber).toMatchObject({
      ref: { name: 'both' },
      uri: '/functions/b',
      audience: env().STILLPOINT_AUTH_AUDIENCE,
    });
    expect(env().STILLPOINT_AUTH_SUBJECTS.split(',')).toHaveLength(6);
  });

  test.each([
    ['https://a.example/', 'https://a.example/functions/a'],
    ['https://a.example/app?key=1', 'https://a.example/app/functions/a?key=1'],
  ])('at %s has a function at %s', (url, uri) => {
    expect(generate([operator], { url }).all('Trigger')[0].spec.subscriber.uri).toBe(uri);
  });

  test('for kubernetes is a Deployment that watches for itself, with nothing of Knative', () => {
    const reader = functionNamed('c', { reads: [SECRET, { ...DEPLOYMENT, watch: false }], settings: { minScale: 2 } });
    const { objects, all, rights } = generate([reader], { target: 'kubernetes' });
    expect(JSON.stringify(objects)).not.toMatch(/knative/i);
    expect(all('Deployment')).toMatchObject([{ spec: { replicas: 2 } }]);
    expect(all('Deployment')[0].spec.template.spec.containers[0].env).toContainEqual({
      name: 'STILLPOINT_TARGET',
      value: 'kubernetes',
    });
    expect(rights('c').filter((right) => right.includes('list'))).toEqual([
      '*: get,list,watch,patch things',
      '*: get,list,watch,create,patch,delete configmaps',
      '*: get,list,watch secrets',
      '*: get,list deployments',
      'ops: list,watch pods',
    ]);
  });

  test('cannot be installed beside one of its own functions', () => {
    expect(() => generate([operator, functions[0]], { target: 'kubernetes' })).toThrow('function a is needed twice');
  });
});

describe("the author's pod", () => {
  const mounted = (source) => ({ volumes: [{ name: 'v', ...source }], volumeMounts: [{ name: 'v', mountPath: '/v' }] });

  test.each([
    [{ tolerations: [{ operator: 'Exists' }] }, ['tolerations']],
    [{ affinity: { nodeAffinity: {} }, nodeSelector: { pool: 'system' } }, ['nodeselector', 'affinity']],
    [{ env: { NODE: { fieldRef: 'spec.nodeName' } } }, ['fieldref']],
    [mounted({ persistentVolumeClaim: { claimName: 'c' } }), ['persistent-volume-claim', 'persistent-volume-write']],
    [mounted({ secret: { secretName: 's' } }), []],
  ])('with %j needs the features %j of Knative, and none as a Deployment', (settings, features) => {
    const fn = functionNamed('a', { settings });
    const { warnings, pod } = generate([fn]);
    expect(warnings.map((warning) => /feature kubernetes\.podspec-([\w-]+)/.exec(warning)[1])).toEqual(features);
    const { env: _, volumeMounts, ...fields } = settings;
    expect(pod()).toMatchObject({ ...fields, containers: [volumeMounts ? { volumeMounts } : {}] });
    expect(generate([fn], { target: 'kubernetes' }).warnings).toEqual([]);
  });

  test('with a volume that Knative never takes is refused there', () => {
    const fn = functionNamed('a', { settings: mounted({ nfs: { server: 'files', path: '/' } }) });
    expect(() => generate([fn])).toThrow(/Knative takes no nfs volume.*--target kubernetes/);
  });
});

test.each([
  [['a', 'a'], {}, /is needed twice/],
  [['stillpoint-sources'], {}, /ServiceAccount ops\/stillpoint-sources is needed twice/],
  [['a'], { namespace: 'Ops' }, /"Ops" cannot name a namespace/],
  [['a'], { watchNamespaces: ['a,b'] }, /"a,b" cannot name a namespace/],
  [['a'], { installation: 'x'.repeat(41) }, /cannot name an installation/],
  [['a'], { registry: undefined }, /--registry/],
  [['a', 'b'], { url: 'https://a.example/' }, /One URL serves one function/],
])('%j with %j is refused', (names, options, message) => {
  expect(() =>
    generate(
      names.map((name) => functionNamed(name)),
      options,
    ),
  ).toThrow(message);
});
