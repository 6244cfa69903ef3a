// A Grafana dashboard for the functions of one release.
import type { JsonObject } from '../../kube/json.ts';

interface Panel {
  title: string;
  unit?: string;
  /** The labels that tell its lines apart, besides the function. */
  by?: string;
  query(grouping: string, ours: string): string;
}

/** For what every replica reports alike. */
const most =
  (gauge: string, filter = ''): Panel['query'] =>
  (grouping, ours) =>
    `max by (${grouping}) (${gauge}{${ours}${filter}})`;

/** For what each replica does itself. */
const rate =
  (counter: string): Panel['query'] =>
  (grouping, ours) =>
    `sum by (${grouping}) (rate(${counter}{${ours}}[$__rate_interval]))`;

const PANELS: Panel[] = [
  { title: 'Parents by Ready', by: 'reason', query: most('stillpoint_parents', ',condition="Ready"') },
  { title: 'Parents by Synced', by: 'reason', query: most('stillpoint_parents', ',condition="Synced"') },
  { title: 'Stalled parents', by: 'reason', query: most('stillpoint_parents', ',condition="Stalled",status="True"') },
  { title: 'Parents in the rollout', by: 'standing', query: most('stillpoint_rollout_parents') },
  { title: 'Rollout halted', unit: 'bool_yes_no', query: most('stillpoint_rollout_halted') },
  {
    title: 'Time since a successful sweep',
    unit: 's',
    query: (grouping, ours) =>
      `time() - min by (${grouping}) (stillpoint_last_successful_sweep_timestamp_seconds{${ours}} > 0)`,
  },
  { title: 'Reconciles', unit: 'ops', by: 'outcome', query: rate('stillpoint_reconciles_total') },
  {
    title: 'Time of a reconcile, 95th percentile',
    unit: 's',
    query: (grouping, ours) =>
      `histogram_quantile(0.95, ${rate('stillpoint_reconcile_duration_seconds_bucket')(`${grouping}, le`, ours)})`,
  },
  { title: 'Writes to children', unit: 'ops', by: 'action', query: rate('stillpoint_child_changes_total') },
  { title: 'Requests to the API server', unit: 'reqps', by: 'code', query: rate('stillpoint_api_requests_total') },
  { title: 'Parents found by sweeps', unit: 'ops', by: 'reason', query: rate('stillpoint_sweep_nominees_total') },
];

const COLUMNS = 3;
const [WIDTH, HEIGHT] = [24 / COLUMNS, 8];

/** It has no uid, which two releases would share. */
export function dashboardOf(title: string, namespace: string, functionNames: readonly string[]): JsonObject {
  const datasource = { type: 'prometheus', uid: '$datasource' };
  const ours = `namespace="${namespace}",function=~"$function"`;
  const panels = PANELS.map(({ title, unit = 'short', by, query }, index) => {
    const labels = by ? ['function', by] : ['function'];
    const legendFormat = labels.map((label) => `{{${label}}}`).join(' ');
    return {
      id: index + 1,
      type: 'timeseries',
      title,
      datasource,
      gridPos: { x: (index % COLUMNS) * WIDTH, y: Math.floor(index / COLUMNS) * HEIGHT, w: WIDTH, h: HEIGHT },
      fieldConfig: { defaults: { unit, min: 0 }, overrides: [] },
      targets: [{ refId: 'A', datasource, expr: query(labels.join(', '), ours), legendFormat }],
    };
  });
  const functions = {
    name: 'function',
    type: 'custom',
    query: functionNames.join(','),
    multi: true,
    includeAll: true,
    current: { text: 'All', value: '$__all' },
  };
  return {
    title,
    tags: ['stillpoint'],
    schemaVersion: 39,
    time: { from: 'now-6h', to: 'now' },
    templating: { list: [{ name: 'datasource', type: 'datasource', query: 'prometheus' }, functions] },
    panels,
  };
}
