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

type Series = Iterable<readonly [labels: Labels, value: number]>;

/** Counting is on the path of every event, so all text is left to the scrape. */
export class Metrics {
  readonly #constant: Labels;
  readonly #counters = new Map<Family, Map<string, [labels: Labels, value: number]>>();
  readonly #gauges = new Map<Family, Series>();
  readonly #durations = { counts: DURATION_BUCKETS.map(() => 0), sum: 0 };

  constructor(constant: Labels) {
    this.#constant = constant;
  }

  add(family: Family, labels: Labels = {}, amount = 1): void {
    const key = Object.values(labels).join('\n');
    const samples = this.#counters.get(family) ?? new Map<string, [Labels, number]>();
    const sample = samples.get(key) ?? [labels, 0];
    sample[1] += amount;
    this.#counters.set(family, samples.set(key, sample));
  }

  /** Replaces all of a gauge's series, which are gone through at each scrape. Those with the same labels add up. */
  setGauge(family: Gauge, series: Series): void {
    this.#gauges.set(family, series);
  }

  observeDuration(seconds: number): void {
    const durations = this.#durations;
    durations.counts = durations.counts.map((count, at) => count + Number(seconds <= (DURATION_BUCKETS[at] ?? 0)));
    durations.sum += seconds;
  }

  #linesOf(family: Family): string[] {
    if (FAMILIES[family][0] !== 'histogram')
      return this.#spell(family, this.#gauges.get(family) ?? this.#counters.get(family)?.values() ?? []);
    const { counts, sum } = this.#durations;
    const total = counts.at(-1);
    if (!total) return [];
    const buckets = DURATION_BUCKETS.map(
      (bound, at) => [{ le: bound < Infinity ? bound : '+Inf' }, counts[at] ?? 0] as const,
    );
    return [
      ...this.#spell(`${family}_bucket`, buckets),
      ...this.#spell(`${family}_sum`, [[{}, sum]]),
      ...this.#spell(`${family}_count`, [[{}, total]]),
    ];
  }

  #spell(name: string, series: Series): string[] {
    const sums = new Map<string, number>();
    for (const [labels, value] of series) {
      const pairs = Object.entries({ ...this.#constant, ...labels });
      const text = `${name}{${pairs.map(([key, label]) => `${key}=${JSON.stringify(`${label}`)}`)}}`;
      sums.set(text, (sums.get(text) ?? 0) + value);
    }
    return [...sums].map(([text, value]) => `${text} ${value}`);
  }

  static toText(all: readonly Metrics[]): string {
    const lines = Object.entries(FAMILIES).flatMap(([family, [type, help]]) => [
      `# HELP ${family} ${help}`,
      `# TYPE ${family} ${type}`,
      ...all.flatMap((metrics) => metrics.#linesOf(family as Family)),
    ]);
    return `${lines.join('\n')}\n`;
  }
}
