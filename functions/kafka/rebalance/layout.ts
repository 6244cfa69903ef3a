// What each broker holds and leads, while a plan is being made.
import type { Broker, Placement } from '../admin/admin.ts';

class Tally<Key> extends Map<Key, number> {
  add(key: Key, amount: number): void {
    this.set(key, (this.get(key) ?? 0) + amount);
  }
}

export class Layout {
  /** Each change that `place` has made. */
  readonly steps: Placement[] = [];
  readonly #racks: Map<number, Broker['rack']>;
  readonly #held = new Tally<number | string>();
  readonly #led = new Tally<number>();

  /** @param brokers Those that stay. */
  constructor(partitions: Placement[], brokers: Pick<Broker, 'id' | 'rack'>[]) {
    this.#racks = new Map(brokers.map(({ id, rack }) => [id, rack]));
    for (const partition of partitions) this.#count(partition, 1);
  }

  /** Changes the partition that it is given. */
  place(partition: Placement, replicas: number[]): void {
    if (String(replicas) === String(partition.replicas)) return;
    this.#count(partition, -1);
    partition.replicas = replicas;
    this.#count(partition, 1);
    this.steps.push({ topic: partition.topic, index: partition.index, replicas });
  }

  /** How many replicas a broker has, of one topic or of all. */
  held(id: number, topic?: string): number {
    return this.#held.get(topic === undefined ? id : `${id} ${topic}`) ?? 0;
  }

  led(id: number): number {
    return this.#led.get(id) ?? 0;
  }

  staying(replicas: number[]): number[] {
    return replicas.filter((id) => this.#racks.has(id));
  }

  /** The brokers that could take one more replica of a partition. */
  free(replicas: number[]): number[] {
    return [...this.#racks.keys()].filter((id) => !replicas.includes(id));
  }

  /** How many of the `others` are in the rack of this broker. */
  inRackOf(id: number, others: number[]): number {
    return others.filter((other) => this.#racks.get(other) === this.#racks.get(id)).length;
  }

  #count({ topic, replicas }: Placement, amount: number): void {
    for (const key of replicas.flatMap((id) => [id, `${id} ${topic}`])) this.#held.add(key, amount);
    for (const id of this.staying(replicas.slice(0, 1))) this.#led.add(id, amount);
  }
}
