// Prometheus' text format, written directly: a client library would add more to every cold start than all of this.

const DURATION_BUCKETS = [0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 60, Infinity];

const FAMILIES = {
  stillpoint_events_total: ['counter', 'Requests to the event route, by the code of the answer.'],
  stillpoint_events_in_flight: ['gauge', 'Events that have not been answered, held timers included.'],
  stillpoint_echoes_total: ['counter', 'Events recognised as the echo of our own write.'],
  stillpoint_reconciles_total: ['counter', 'Reconciles, by outcome.'],
  stillpoint_reconcile_duration_seconds: ['histogram', 'The time that a reconcile took.'],
  stillpoint_child_changes_total: ['counter', 'Writes to children, by action and kind.'],
  stillpoint_api_requests_total: ['counter', 'Requests to the API server. Code 0 is one that got no answer.'],
  stillpoint_parents: ['gauge', 'Parents, by condition, status and reason. On Knative, as of the last sweep here.'],
  stillpoint_rollout_parents: [
    'gauge',
    'Parents in the rollout of this release, by standing, as of the last look here.',
  ],
  stillpoint_rollout_halted: ['gauge', '1 if the rollout of this release has halted, as of the last look here.'],
  stillpoint_sweep_interval_seconds: ['gauge', 'The time from one sweep to the next.'],
  stillpoint_last_successful_sweep_timestamp_seconds: ['gauge', 'When a sweep here last ended with no error, or 0.'],
  stillpoint_sweep_nominees_total: ['counter', 'Parents that a sweep found in need of a reconcile, by reason.'],
} as const;

type Family = keyof typeof FAMILIES;
type Gauge = { [Name in Family]: (typeof FAMILIES)[Name][0] extends 'gauge' ? Name : never }[Family];
type Labels = Record<string, string | number>;

interface Sample {
  series: string;
  value: number;
}

export class Metrics {
  readonly #constant: Labels;
  readonly #samples = new Map<Family, Map<string, Sample>>();

  constructor(constant: Labels) {
    this.#constant = constant;
  }

  add(family: Family, labels: Labels = {}, amount = 1, suffix = ''): void {
    // This runs several times for each event, so a series is spelled out only when it is new.
    const key = suffix + Object.values(labels).join('\n');
    const samples = this.#samples.get(family) ?? new Map<string, Sample>();
    const sample = samples.get(key) ?? { series: this.#seriesOf(family + suffix, labels), value: 0 };
    sample.value += amount;
    this.#samples.set(family, samples.set(key, sample));
  }

  /** Replaces all of a gauge's series, so that one which is left out is gone. Those with the same labels add up. */
  setGauge(family: Gauge, series: Iterable<readonly [labels: Labels, value: number]>): void {
    this.#samples.delete(family);
    for (const [labels, value] of series) this.add(family, labels, value);
  }

  #seriesOf(name: string, labels: Labels): string {
    const pairs = Object.entries({ ...this.#constant, ...labels });
    return `${name}{${pairs.map(([key, value]) => `${key}=${JSON.stringify(`${value}`)}`)}}`;
  }

  observeDuration(seconds: number): void {
    const family = 'stillpoint_reconcile_duration_seconds';
    for (const bound of DURATION_BUCKETS) {
      this.add(family, { le: bound === Infinity ? '+Inf' : bound }, seconds <= bound ? 1 : 0, '_bucket');
    }
    this.add(family, {}, seconds, '_sum');
    this.add(family, {}, 1, '_count');
  }

  static toText(all: readonly Metrics[]): string {
    const lines = Object.entries(FAMILIES).flatMap(([family, [type, help]]) => [
      `# HELP ${family} ${help}`,
      `# TYPE ${family} ${type}`,
      ...all
        .flatMap((metrics) => [...(metrics.#samples.get(family as Family)?.values() ?? [])])
        .map(({ series, value }) => `${series} ${value}`),
    ]);
    return `${lines.join('\n')}\n`;
  }
}
