// Does for a KafkaCluster what the StatefulSet controller, the scheduler and the kubelets would.
import { hash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { refOf } from '../../shared/kube/objects.ts';
import type { KafkaPod } from './kafka-pod.ts';

const namespace = 'default';
const SET = { apiVersion: 'apps/v1', kind: 'StatefulSet', namespace };
const POD = { apiVersion: 'v1', kind: 'Pod', namespace };
const SECRET = { apiVersion: 'v1', kind: 'Secret' };
const RACK = 'kafka.stillpoint.dev/rack';
const STATUS = { subresource: 'status', manager: 'kubelet' };

export class Kubelet {
  /** The pods that were stopped, in order. */
  readonly stopped: string[] = [];
  /** These are not made again until they are taken out. */
  readonly held = new Set<string>();
  /** Why it gave up. */
  failure: unknown;
  readonly #cluster;
  readonly #client;
  readonly #pods: Map<string, KafkaPod>;
  readonly #loops: Promise<void>[];
  #isRunning = true;

  constructor(cluster, pods: Map<string, KafkaPod>) {
    this.#cluster = cluster;
    this.#client = cluster.client;
    this.#pods = pods;
    this.#loops = [...pods.keys()].map(async (name) => {
      while (this.#isRunning) {
        await this.#step(name).catch((error) => {
          if (error.code !== 409 && !error.transient) this.failure ??= error;
        });
        await sleep(1000);
      }
    });
  }

  async stop() {
    this.#isRunning = false;
    const killAll = () => Promise.all([...this.#pods.values()].map(({ server }) => server?.stop('SIGKILL')));
    await killAll();
    await Promise.all(this.#loops);
    await killAll();
  }

  async #step(name: string) {
    const [, setName, ordinal] = /^(.*)-(\d+)$/.exec(name);
    const [set, object] = await Promise.all([
      this.#client.get({ ...SET, name: setName }),
      this.#client.get({ ...POD, name }),
    ]);
    if (!set) return;
    const revision = hash('sha1', JSON.stringify(set.spec.template)).slice(0, 10);
    if (ordinal === '0') await this.#takeUp(set, revision);
    const isWanted = Number(ordinal) < set.spec.replicas;
    if (!object) return isWanted && !this.held.has(name) && this.#create(name, set, revision);
    if (!isWanted || object.metadata.deletionTimestamp) return this.#terminate(object);
    return this.#run(object);
  }

  async #takeUp(set, updateRevision: string) {
    const { generation: observedGeneration, resourceVersion } = set.metadata;
    if (set.status.observedGeneration === observedGeneration) return;
    // The counts run ahead of the pods, which the operator must judge for itself.
    const { replicas } = set.spec;
    const counts = { replicas, readyReplicas: replicas, updatedReplicas: replicas, availableReplicas: replicas };
    const status = { observedGeneration, updateRevision, currentRevision: updateRevision, ...counts };
    await this.#client.patch(refOf(set), { metadata: { resourceVersion }, status }, STATUS);
  }

  async #create(name: string, { spec: { template } }, revision: string) {
    const labels = { ...template.metadata.labels, 'controller-revision-hash': revision };
    const volumes = [...template.spec.volumes, { name: 'data', emptyDir: {} }];
    await this.#client.create({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { ...template.metadata, namespace, name, labels },
      spec: { ...template.spec, volumes, nodeName: `node-of-${name}` },
    });
  }

  async #terminate({ metadata: { name } }) {
    await this.#pods.get(name).server?.stop();
    await this.#cluster.kubectl(['delete', 'pod', name, '--namespace', namespace, '--force', '--wait=false']);
    this.stopped.push(name);
  }

  /** The probes run only until they pass, to spare the machine. */
  async #run(object) {
    const { name, uid, annotations } = object.metadata;
    const pod = this.#pods.get(name);
    if (annotations[`${RACK}-key`] && !annotations[RACK]) return;
    if (pod.object?.metadata.uid !== uid) return pod.start(object, await this.#client.list(SECRET, { namespace }));
    if (object.status.conditions?.[0].status === 'True' || !this.#isRunning) return;
    if (!pod.server.isRunning) throw new Error(`${name} has ended:\n${pod.server.output.slice(-6000)}`);
    if (!(await pod.hasStarted())) return;
    const { ready } = await pod.probe();
    const container = { name: 'kafka', ready, started: true, image: 'kafka', imageID: '', restartCount: 0 };
    const conditions = [{ type: 'Ready', status: ready ? 'True' : 'False' }];
    const status = { phase: 'Running', podIP: pod.address, conditions, containerStatuses: [container] };
    await this.#client.patch(refOf(object), { status }, STATUS);
  }
}
