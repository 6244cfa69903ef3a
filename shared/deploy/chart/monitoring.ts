import type { KubeObject } from '../../kube/objects.ts';
import { PORT, podLabelsOf } from '../deployment.ts';
import { helmLabels } from './helpers.ts';
import { optional, RELEASE_NAMESPACE, spliced } from './holes.ts';
import { FLAG, TEXT, TEXTS, type Values } from './values.ts';

export const MONITORING: Values = {
  serviceMonitor: {
    about: 'Has the Prometheus operator scrape /metrics.',
    fields: {
      enabled: { about: 'It needs the ServiceMonitor CRD.', schema: FLAG, initial: false },
      interval: { about: "Such as 30s. If empty, Prometheus's own.", schema: TEXT, initial: '' },
      labels: { about: 'Those by which your Prometheus selects its monitors.', schema: TEXTS, initial: {} },
    },
  },
};

export function monitoringOf(operatorName: string, chart: string): KubeObject[] {
  const labels = podLabelsOf(operatorName);
  const place = { name: `${operatorName}-metrics`, namespace: RELEASE_NAMESPACE };
  // A Prometheus may select by a label that the chart sets too.
  const monitorLabels = `merge dict ($.Values.serviceMonitor.labels | default dict) (include "${chart}.labels" $ | fromYaml)`;
  return [
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { ...place, labels: { ...labels, ...helmLabels(chart) } },
      spec: { selector: labels, ports: [{ name: 'http', port: PORT, targetPort: 'http', protocol: 'TCP' }] },
    },
    {
      apiVersion: 'monitoring.coreos.com/v1',
      kind: 'ServiceMonitor',
      metadata: { ...place, labels: { all: spliced(`${monitorLabels} | toYaml`) } },
      spec: {
        selector: { matchLabels: labels },
        endpoints: [{ port: 'http', path: '/metrics', interval: optional('$.Values.serviceMonitor.interval') }],
      },
    },
  ];
}
