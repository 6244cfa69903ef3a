// Kafka throttles the replicas that a topic lists, at the rate that the brokers are given.
// Ours are signed, in the very values. So Kafka itself says which to clear, after a crash or a restore too.
import type { Admin, Changes, Partition, Placement, Settings } from '../admin/admin.ts';
import { keyOf } from './plan.ts';

const SENDERS = 'leader.replication.throttled.replicas';
const RECEIVERS = 'follower.replication.throttled.replicas';
export const THROTTLED_REPLICAS = [SENDERS, RECEIVERS];
const RATES = ['leader.replication.throttled.rate', 'follower.replication.throttled.rate'];

/** A list's entries are `partition:broker`. Ours for a partition follow one that names this broker, which cannot exist. */
const SIGNATURE = '2147483647';
/** The last digits of a rate of ours. */
const RATE_SIGNATURE = '7807';
const ALL = '*';

const isOurRate = (rate: string | undefined): boolean => !!rate?.endsWith(RATE_SIGNATURE);

/** Tells the partitions that we have listed from the entries of others. */
function parse(list = ''): { ours: number[]; theirs: string[] } {
  const ours: number[] = [];
  const theirs: string[] = [];
  for (const entry of list.split(',').filter(Boolean)) {
    const [index, broker] = entry.split(':');
    if (broker === SIGNATURE) ours.push(Number(index));
    else if (!ours.includes(Number(index))) theirs.push(entry);
  }
  return { ours, theirs };
}

/** The throttles of one cluster, as they were when they were read. */
export class Throttles {
  readonly #admin: Admin;
  readonly #rates: Settings;
  readonly #lists: Map<string, Settings>;
  /** The partitions that we have throttled: those of the batch that was begun last. */
  readonly batch: { name: string; indexes: number[] }[];

  private constructor(admin: Admin, rates: Settings, lists: Map<string, Settings>) {
    this.#admin = admin;
    this.#rates = rates;
    this.#lists = lists;
    this.batch = [...lists].flatMap(([name, settings]) => {
      const indexes = [...new Set(THROTTLED_REPLICAS.flatMap((list) => parse(settings[list]).ours))];
      return indexes.length > 0 ? { name, indexes } : [];
    });
  }

  static async read(admin: Admin): Promise<Throttles> {
    return new Throttles(admin, await admin.clusterSettings(), await admin.settingsOfTopics(THROTTLED_REPLICAS));
  }

  get areSet(): boolean {
    return this.batch.length > 0 || this.#ourRates.length > 0;
  }

  get #ourRates(): string[] {
    return RATES.filter((name) => isOurRate(this.#rates[name]));
  }

  /** Lists that say "all" have no room for a signature. */
  listAll({ topic }: Placement): boolean {
    return THROTTLED_REPLICAS.every((list) => this.#lists.get(topic)?.[list] === ALL);
  }

  /** Whether we have throttled it. Where the lists cannot say, the rate has to. */
  cover(partition: Placement): boolean {
    if (this.listAll(partition)) return this.#ourRates.length > 0;
    const { topic, index } = partition;
    return this.batch.some(({ name, indexes }) => name === topic && indexes.includes(index));
  }

  /** A rate that someone else has set stays, and holds for our moves too. */
  async setRate(bytesPerSecond: number): Promise<void> {
    const rate = `${Math.floor(bytesPerSecond / 10_000) || ''}${RATE_SIGNATURE}`;
    const free = RATES.filter((name) => this.#rates[name] === undefined);
    await this.#changeRates([...free, ...this.#ourRates.filter((name) => this.#rates[name] !== rate)], rate);
  }

  async list(moves: Placement[], partitions: Partition[]): Promise<void> {
    const present = new Map(partitions.map((partition) => [keyOf(partition), partition.replicas]));
    const brokersOn = (list: string, move: Placement): number[] => {
      const senders = present.get(keyOf(move)) ?? [];
      return list === SENDERS ? senders : move.replicas.filter((id) => !senders.includes(id));
    };
    for (const name of new Set(moves.map(({ topic }) => topic))) {
      const own = moves.filter(({ topic }) => topic === name);
      await this.#changeLists(name, (list) =>
        own.flatMap((move) => [SIGNATURE, ...brokersOn(list, move)].map((broker) => `${move.index}:${broker}`)),
      );
    }
  }

  async clear(): Promise<void> {
    await this.#changeRates(this.#ourRates, undefined);
    for (const { name } of this.batch) await this.#changeLists(name, () => []);
  }

  async #changeRates(names: string[], rate: string | undefined): Promise<void> {
    if (names.length > 0)
      await this.#admin.changeClusterSettings(Object.fromEntries(names.map((name) => [name, rate])));
  }

  async #changeLists(topic: string, oursOn: (list: string) => string[]): Promise<void> {
    const changes: Changes = {};
    for (const list of THROTTLED_REPLICAS) {
      const { theirs } = parse(this.#lists.get(topic)?.[list]);
      if (!theirs.includes(ALL)) changes[list] = [...theirs, ...oursOn(list)].join(',') || undefined;
    }
    if (Object.keys(changes).length > 0) await this.#admin.changeTopicSettings(topic, changes);
  }
}
