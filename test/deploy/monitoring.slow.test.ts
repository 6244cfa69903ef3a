// The chart's alerts and dashboard, against promtool and against what running replicas expose.
import path from 'node:path';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { toYaml } from '../../shared/files/to-yaml.ts';
import { findProgram, run } from '../../shared/local/cluster/programs.ts';
import { containerVariables } from '../../shared/local/knative/service.ts';
import { useFolder } from '../cli/support.ts';
import { unpackFromDebian } from '../node/tools.ts';
import { useCluster } from '../support/cluster.ts';
import { startInstance } from '../support/instance.ts';
import { until } from '../support/until.ts';
import { objectsIn, useHelm } from './support/helm.ts';
import { openCrd } from './support/knative.ts';

const { folder, write, stillpoint } = useFolder();
const cluster = useCluster();
const helm = useHelm(cluster, folder);
const VALUES = ['-n', 'ops', '--set', 'alerts.enabled=true,dashboard.enabled=true,alerts.labels.release=mine'];

const sourceOf = (command) => `
import { defineFunction, PermanentError } from 'stillpoint';
import * as z from 'zod';
export default defineFunction({
  name: 'db',
  resource: { group: 'example.com', version: 'v1', kind: 'Db', spec: z.object({}) },
  owns: [{ apiVersion: 'apps/v1', kind: 'Deployment' }],
  settings: { rollout: { deadline: '2s' }, sweepInterval: '1m' },
  reconcile({ parent: { metadata: { name } } }) {
    if (name === 'refused') throw new PermanentError('No.');
    const template = { metadata: { labels: { name } }, spec: { containers: [{ name, image: '${command}' }] } };
    const stillpoint = { readyWhen: (live) => live.spec.template.spec.containers[0].image === 'good' };
    return { children: [{ apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name }, spec: { selector: { matchLabels: { name } }, template }, stillpoint }] };
  },
});`;

let [promtool, rules, queries] = [undefined, [], []];

beforeAll(async () => {
  // conda-forge's Prometheus comes without it.
  const program =
    findProgram('promtool', process.env.PATH) ??
    path.join(await unpackFromDebian('prometheus', ['prometheus']), 'usr/bin/promtool');
  promtool = (...args) =>
    run(program, args, { cwd: folder }).catch(({ stdout, stderr }) => expect.fail(stdout + stderr));
  await stillpoint(['chart', write('good.ts', sourceOf('good')), '--out', 'chart', '--registry', 'registry.example']);
  const objects = objectsIn(await helm('template', 'db', 'chart', ...VALUES));
  const [rule, dashboard] = ['PrometheusRule', 'ConfigMap'].map((wanted) =>
    objects.find(({ kind }) => kind === wanted),
  );
  expect([rule.metadata.labels.release, dashboard.metadata.labels.grafana_dashboard]).toEqual(['mine', '1']);
  write('rules.yaml', toYaml([rule.spec]));
  rules = rule.spec.groups[0].rules;
  queries = JSON.parse(dashboard.data['ops.db.json']).panels.flatMap(({ targets }) =>
    targets.map(({ expr }) => expr.replaceAll('$function', 'db').replaceAll('$__rate_interval', '5m')),
  );
});

/** @param counts By query, how many series it gives at `minute`. */
function expectCounts(series: [string, string][], minute: number, counts: [string, number][]) {
  const promql_expr_test = counts.map(([query, value]) => ({
    expr: `count(${query}) or vector(0)`,
    eval_time: `${minute}m`,
    exp_samples: [{ labels: '{}', value }],
  }));
  const input_series = series.map(([name, values]) => ({ series: name, values }));
  const tests = [{ interval: '1m', input_series, promql_expr_test }];
  return promtool('test', 'rules', write('cases.yaml', toYaml([{ rule_files: ['rules.yaml'], tests }])));
}

const firing = (...names): [string, number][] =>
  rules.map(({ alert }) => [
    `ALERTS{alertname="${alert}",alertstate="firing"}`,
    Number(names.includes(alert.replace('Stillpoint', ''))),
  ]);

const of = (metric, labels = '', instance = 'a') =>
  `stillpoint_${metric}{namespace="ops",function="db",instance="${instance}",${labels}}`;
const SWEPT = 'last_successful_sweep_timestamp_seconds';
const healthy = (instance = 'a'): [string, string][] => [
  [of('sweep_interval_seconds', '', instance), '600x60'],
  [of(SWEPT, '', instance), '0+60x60'],
  [of('rollout_halted', '', instance), '0x60'],
  [of('parents', 'condition="Ready",status="True",reason="Ready"', instance), '9x60'],
];
const unready = (reason, instance = 'a') =>
  of('parents', `condition="Ready",status="False",reason="${reason}"`, instance);
const STALLED = 'condition="Stalled",status="True",reason="Refused"';

test('promtool takes the rules', async () => {
  expect((await promtool('check', 'rules', '--lint-fatal', 'rules.yaml')).stdout).toContain('SUCCESS: 5 rules found');
});

test.each([
  ['all is well', [], 60, []],
  [
    'two replicas see a stalled parent',
    ['a', 'b'].map((one) => [of('parents', STALLED, one), '1x60']),
    6,
    ['ParentsStalled'],
  ],
  ['a parent has only just stalled', [[of('parents', STALLED), '1x60']], 4, []],
  [
    'an unready parent changes its reason',
    [
      [unready('Waiting'), '1x20 stale'],
      [unready('Progressing'), '_x21 1x40'],
    ],
    31,
    ['ParentsNotReady'],
  ],
  ['a parent is paused', [[unready('Paused'), '1x60']], 60, []],
  [
    "a parent of someone else's kind fails",
    [[of('parents', 'condition="Synced",status="False",reason="ApiError"'), '1x60']],
    31,
    ['ParentsNotReady'],
  ],
  ['one replica has seen the rollout halt', [[of('rollout_halted', '', 'b'), '1x60']], 2, ['RolloutHalted']],
  [
    'one replica never sweeps',
    [
      [of('sweep_interval_seconds', '', 'b'), '600x60'],
      [of(SWEPT, '', 'b'), '0x60'],
    ],
    40,
    ['NoSuccessfulSweep'],
  ],
  [
    'a new replica takes ten minutes to sweep',
    [
      [of('sweep_interval_seconds', '', 'b'), '_x30 600x30'],
      [of(SWEPT, '', 'b'), '_x30 0x10 2460x20'],
    ],
    55,
    [],
  ],
  ['another release has a stalled parent', [[of('parents', STALLED).replace('ops', 'other'), '1x60']], 60, []],
  ['every pod has gone', [], 85, ['FunctionAbsent']],
])('when %s', (_, series, minute, alerts) => expectCounts([...healthy(), ...series], minute, firing(...alerts)));

test('an alert counts the parents of every reason, and those of two replicas once', () => {
  const series = ['a', 'b'].flatMap((one) => [
    [of('parents', STALLED, one), '3x60'],
    [of('parents', STALLED.replace('Refused', 'SecretLost'), one), '2x60'],
  ]);
  const { expr } = rules.find(({ alert }) => alert === 'StillpointParentsStalled');
  return expectCounts(series as [string, string][], 6, [[`(${expr}) == 5`, 1]]);
});

test('every series that the rules and the dashboard ask for comes from running replicas', async () => {
  const { client } = cluster;
  await cluster.installCrd(openCrd({ apiVersion: 'monitoring.coreos.com/v1', kind: 'PrometheusRule' }));
  await helm('install', 'db', 'chart', '--create-namespace', ...VALUES);
  const deployment = await client.get({ apiVersion: 'apps/v1', kind: 'Deployment', namespace: 'ops', name: 'db' });
  const { kubeconfig } = await cluster.asAccount('ops', 'db');
  async function replicas(command, count) {
    await stillpoint(['build', write(`${command}.ts`, sourceOf(command)), '--out', command]);
    const env = { ...(await containerVariables(deployment, client)), KUBECONFIG: kubeconfig, PORT: '0' };
    const start = () => startInstance(path.join(folder, command, 'main.mjs'), env, { onLine() {} });
    const started = await Promise.all(Array.from({ length: count }, start));
    for (const { stop } of started) onTestFinished(() => stop());
    return started;
  }
  const scrape = async ({ url }) => (await fetch(`${url}/metrics`)).text();
  const parents = (condition, count) =>
    new RegExp(`^stillpoint_parents{.*"${condition}",status="True".*} ${count}$`, 'm');

  const [good] = await replicas('good', 1);
  for (const name of ['a', 'b', 'c', 'refused'])
    await client.create({
      apiVersion: 'example.com/v1',
      kind: 'Db',
      metadata: { namespace: 'default', name },
      spec: {},
    });
  await until(async () => parents('Ready', 3).test(await scrape(good)));
  await good.stop('SIGTERM');
  const bad = await replicas('bad', 2);
  // The rules take the greatest count, which is right only while each replica counts all parents.
  const texts = await until(async () => {
    const all = await Promise.all(bad.map(scrape));
    const isHalted = all.some((text) => /^stillpoint_rollout_halted.* 1$/m.test(text));
    const hasSwept = (text) => /^stillpoint_last_successful_sweep\S* [1-9]/m.test(text);
    return isHalted && all.every((text) => hasSwept(text) && parents('Ready', 2).test(text)) && all;
  });

  const series = texts.flatMap((text, index) =>
    [...text.matchAll(/^(\w+)\{(.*)\} (.*)$/gm)].map(([, name, labels, value]): [string, string] => [
      `${name}{namespace="ops",instance="${index}",${labels}}`,
      /_(total|bucket)$/.test(name) ? `0+${value}x40` : `${value}x40`,
    ]),
  );
  const selectors = [...rules.map(({ expr }) => expr), ...queries].flatMap((expr) =>
    expr.match(/stillpoint_\w+\{.*?\}/g),
  );
  await expectCounts(series, 35, [
    ...[...selectors, ...queries].map((query): [string, number] => [`count(${query})`, 1]),
    ...firing('ParentsStalled', 'ParentsNotReady', 'RolloutHalted'),
  ]);

  // A sweep that may not list the children has not succeeded.
  await Promise.all(bad.map(({ stop }) => stop()));
  const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', name: 'stillpoint:ops:db' };
  const { rules: rights } = await client.get(role);
  await client.patch(role, { rules: rights.filter(({ resources }) => !resources.includes('deployments')) });
  const [denied] = await replicas('good', 1);
  const ping = { 'ce-specversion': '1.0', 'ce-id': '1', 'ce-source': '/test', 'ce-type': 'dev.knative.sources.ping' };
  expect((await fetch(denied.url, { method: 'POST', headers: ping })).status).toBe(204);
  expect(await scrape(denied)).toMatch(
    /^stillpoint_api_requests_total.*"403"(.|\n)*^stillpoint_last_successful_sweep\S* 0$/m,
  );
}, 300_000);
