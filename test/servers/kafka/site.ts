// One namespace of the node, with a KafkaCluster `events` in it, as its administrator sees it.
import { readdir, readFile } from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { KubeClient } from '../../../shared/kube/client.ts';
import { run } from '../../../shared/local/cluster/programs.ts';
import { conditionIn } from '../../functions/support.ts';
import { BASE_IMAGE, REGISTRY } from '../../node/layout.ts';
import { untilAccepted } from '../../support/until.ts';
import { startProcess } from '../support.ts';

export const OPERATORS = 'operators';
const PATIENCE_MS = 1_500_000;
const API_VERSIONS = { StatefulSet: 'apps/v1' };

/** For pods that share a busy machine: small, and slow to take a neighbour for dead. */
export const MODEST = {
  resources: { requests: { cpu: '10m' }, limits: { memory: '768Mi' } },
  config: {
    'broker.session.timeout.ms': 20_000,
    'controller.quorum.fetch.timeout.ms': 15_000,
    'controller.quorum.election.timeout.ms': 4000,
    'controller.quorum.request.timeout.ms': 8000,
    'initial.broker.registration.timeout.ms': 600_000,
    'log.cleaner.dedupe.buffer.size': 2 ** 21,
    'offsets.topic.num.partitions': 2,
  },
};

/** Runs a command of the Stillpoint in this checkout, on its Kafka operator. */
export const stillpoint = (checkout: string, command: string, ...flags: string[]) =>
  run(
    process.execPath,
    ['bin/stillpoint.js', ...command.split(' '), 'functions/kafka/index.ts', '--namespace', OPERATORS, ...flags],
    { cwd: path.resolve(checkout) },
  );

export const deploy = (checkout = '.') =>
  stillpoint(checkout, 'deploy', '--target', 'kubernetes', '--registry', REGISTRY, '--base', BASE_IMAGE);

export const until = (check, what = String(check)) => untilAccepted(() => sleep(500).then(check), what, PATIENCE_MS);

export const isReady = (pod) =>
  !pod?.metadata.deletionTimestamp && pod?.status.conditions && conditionIn(pod, 'Ready')?.status === 'True';

/** The process of a pod whose command line has this word. Only the node's own processes can be seen from here. */
export async function processIn({ metadata }, word: string) {
  for (const pid of (await readdir('/proc')).filter(Number)) {
    const [command, mounts] = await Promise.all(
      ['cmdline', 'mountinfo'].map((file) => readFile(`/proc/${pid}/${file}`, 'utf8').catch(() => '')),
    );
    if (mounts.includes(`${metadata.uid}/etc-hosts`) && command.includes(word)) return { pid: Number(pid), command };
  }
  throw new Error(`Pod ${metadata.name} runs no ${word}.`);
}

export async function siteIn(namespace: string) {
  const client = await KubeClient.connect();
  const typeOf = (kind: string) => ({
    apiVersion: kind.startsWith('Kafka') ? 'kafka.stillpoint.dev/v1alpha1' : (API_VERSIONS[kind] ?? 'v1'),
    kind,
  });
  const site = {
    namespace,
    client,
    get: (kind: string, name = 'events') => client.get({ ...typeOf(kind), namespace, name }),
    list: (kind: string) => client.list(typeOf(kind), { namespace }),
    patch: (kind: string, name: string, patch) => client.patch({ ...typeOf(kind), namespace, name }, patch),
    annotate: (kind: string, name: string, annotations) => site.patch(kind, name, { metadata: { annotations } }),
    apply: (object) => client.apply({ ...object, metadata: { namespace, ...object.metadata } }, { manager: 'test' }),
    status: async () => (await site.get('KafkaCluster')).status,
    textIn: async (secret: string, key: string) => atob((await site.get('Secret', secret)).data[key]),
    kubectl: async (...words: string[]) => (await run('kubectl', ['--namespace', namespace, ...words])).stdout,

    async remove(kind: string, name: string) {
      await site.kubectl('delete', kind, name, '--wait=false');
      await until(async () => !(await site.get(kind, name)), `${kind} ${name} to go`);
    },

    /** Waits for the resource's present spec to have this condition, and returns the resource. */
    untilIt: (type: string, kind = 'KafkaCluster', name = 'events') =>
      until(async () => {
        const object = await site.get(kind, name);
        const { status, observedGeneration, message } = conditionIn(object, type);
        if (status !== 'True' || observedGeneration !== object.metadata.generation) throw new Error(message);
        return object;
      }, `${kind} ${name} to be ${type}`),

    async ready(object) {
      await site.apply(object);
      return site.untilIt('Ready', object.kind, object.metadata.name);
    },

    async refusalOf(object) {
      await site.apply(object);
      return conditionIn(await site.untilIt('Stalled', object.kind, object.metadata.name), 'Stalled').message;
    },

    /** Its `output` is whole once the pod has gone and it has `exited`. */
    async followLog(pod: string) {
      const command = ['kubectl', '--namespace', namespace, 'logs', pod, '--container=kafka', '--follow', '--tail=1'];
      const log = startProcess(command, process.env);
      await until(() => log.output);
      return log;
    },
  };
  return site;
}

export type Site = Awaited<ReturnType<typeof siteIn>>;
