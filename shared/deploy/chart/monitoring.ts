// What a chart can add for Prometheus and Grafana. Each part is off until its `enabled` is set.
import { functionsOf, type OperatorDefinition } from '../../definition/operator.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { PORT, podLabelsOf } from '../deployment.ts';
import { CLUSTER_IP_SERVICE, CONFIG_MAP } from '../installed-kinds.ts';
import { alertRules } from './alerts.ts';
import { dashboardOf } from './dashboard.ts';
import { helmLabels } from './helpers.ts';
import { optional, RELEASE_NAMESPACE, scalar, spliced, toTemplate, when } from './holes.ts';
import { FLAG, TEXT, TEXTS, type Values } from './values.ts';

const PROMETHEUS = 'monitoring.coreos.com/v1';
const DURATION = { ...TEXT, pattern: '^[0-9]+[smhd]$' };

export const MONITORING: Values = {
  serviceMonitor: {
    about: 'Has the Prometheus operator scrape /metrics.',
    fields: {
      enabled: { about: 'It needs the ServiceMonitor CRD.', schema: FLAG, initial: false },
      interval: { about: "Such as 30s. If empty, Prometheus's own.", schema: TEXT, initial: '' },
      labels: { about: 'Those by which your Prometheus selects its monitors.', schema: TEXTS, initial: {} },
    },
  },
  alerts: {
    about: 'Rules for stalled and unready parents, a halted rollout, failing sweeps, and a function that is absent.',
    fields: {
      enabled: { about: 'It needs the PrometheusRule CRD, and /metrics to be scraped.', schema: FLAG, initial: false },
      labels: { about: 'Those by which your Prometheus selects its rules.', schema: TEXTS, initial: {} },
      stalledFor: { about: 'How long parents may be stalled.', schema: DURATION, initial: '5m' },
      notReadyFor: { about: 'How long parents may be unready.', schema: DURATION, initial: '30m' },
    },
  },
  dashboard: {
    about: 'A Grafana dashboard, in a ConfigMap.',
    fields: {
      enabled: { about: 'It needs /metrics to be scraped.', schema: FLAG, initial: false },
      labels: {
        about: "Those by which Grafana's sidecar finds it.",
        schema: TEXTS,
        initial: { grafana_dashboard: '1' },
      },
    },
  },
};

/** @param operators Those that run as a Deployment. */
export function monitoringTemplate(operators: readonly OperatorDefinition[], chart: string): string {
  if (operators.length === 0) return '';
  const namespace = RELEASE_NAMESPACE;
  const functionNames = functionsOf(operators).map(({ name }) => name);
  const wait = (value: string): string => scalar(`quote $.Values.alerts.${value}`);
  const rules = alertRules({
    namespace,
    functionNames,
    stalledFor: wait('stalledFor'),
    notReadyFor: wait('notReadyFor'),
  });
  const dashboard = dashboardOf(`${chart} in ${namespace}`, namespace, functionNames);
  const parts: Record<string, KubeObject[]> = {
    serviceMonitor: operators.flatMap(({ name }) => scrapingOf(name, chart)),
    alerts: [
      {
        apiVersion: PROMETHEUS,
        kind: 'PrometheusRule',
        metadata: { name: `${chart}-alerts`, namespace, labels: labelsFrom('alerts', chart) },
        spec: { groups: [{ name: chart, rules }] },
      },
    ],
    dashboard: [
      {
        ...CONFIG_MAP,
        metadata: { name: `${chart}-dashboard`, namespace, labels: labelsFrom('dashboard', chart) },
        // The sidecar writes the files of all namespaces into one folder.
        data: { [`${namespace}.${chart}.json`]: `${JSON.stringify(dashboard, null, 2)}\n` },
      },
    ],
  };
  return Object.entries(parts)
    .map(([part, objects]) => when(`$.Values.${part}.enabled`, objects.map(toTemplate).join('')))
    .join('');
}

/** Whoever selects the object may do so by a label that the chart sets too. */
const labelsFrom = (part: string, chart: string): Record<string, string> => ({
  all: spliced(`merge dict ($.Values.${part}.labels | default dict) (include "${chart}.labels" $ | fromYaml) | toYaml`),
});

function scrapingOf(operatorName: string, chart: string): KubeObject[] {
  const labels = podLabelsOf(operatorName);
  const place = { name: `${operatorName}-metrics`, namespace: RELEASE_NAMESPACE };
  return [
    {
      ...CLUSTER_IP_SERVICE,
      metadata: { ...place, labels: { ...labels, ...helmLabels(chart) } },
      spec: { selector: labels, ports: [{ name: 'http', port: PORT, targetPort: 'http', protocol: 'TCP' }] },
    },
    {
      apiVersion: PROMETHEUS,
      kind: 'ServiceMonitor',
      metadata: { ...place, labels: labelsFrom('serviceMonitor', chart) },
      spec: {
        selector: { matchLabels: labels },
        endpoints: [{ port: 'http', path: '/metrics', interval: optional('$.Values.serviceMonitor.interval') }],
      },
    },
  ];
}
