// Chooses the brokers of partitions whose number of replicas changes.
import type { Broker, Partition } from './admin/admin.ts';

type Placement = Pick<Partition, 'index' | 'replicas'>;

/** The partitions that must change. Each keeps its leader, and gains brokers in new racks first, then the emptiest. */
export function withReplicas(partitions: Partition[], count: number, brokers: Broker[]): Placement[] {
  const running = brokers.filter(({ isFenced }) => !isFenced);
  const held = partitions.flatMap(({ replicas }) => replicas);
  const load = new Map(running.map(({ id }) => [id, held.filter((one) => one === id).length]));
  const rackOf = (id: number): Broker['rack'] | undefined => brokers.find((broker) => broker.id === id)?.rack;

  const place = ({ index, leader, replicas: before, inSync }: Partition): Placement => {
    const worth = (id: number): number => Number(id === leader) + Number(inSync.includes(id));
    const kept = before.toSorted((a, b) => worth(b) - worth(a)).slice(0, count);
    const replicas = before.filter((id) => kept.includes(id));
    const sharesRack = ({ rack }: Broker): number => replicas.filter((id) => rackOf(id) === rack).length;
    while (replicas.length < count) {
      const [next] = running
        .filter(({ id }) => !replicas.includes(id))
        .sort((a, b) => sharesRack(a) - sharesRack(b) || (load.get(a.id) ?? 0) - (load.get(b.id) ?? 0));
      if (!next) throw new Error(`spec.replicas is ${count}, and only ${running.length} brokers run.`);
      replicas.push(next.id);
      load.set(next.id, (load.get(next.id) ?? 0) + 1);
    }
    return { index, replicas };
  };
  return partitions.filter(({ replicas }) => replicas.length !== count).map(place);
}
