import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { inParallel } from '../../shared/kube/parallel.ts';
import { startInstance } from '../support/instance.ts';
import { type Arena, type Kind, PATHS, WIDTH } from './arena.ts';
import { Relay } from './relay.ts';
import { childrenOf } from './site.ts';
import { lastWrite } from './usage.ts';

export interface Work {
  /** As JSON text. */
  parents: string[];
  children: number;
  /** Resolves once a watch has shown every parent Synced. */
  synced: Promise<unknown>;
}

/** Each task resolves with the time at which the contender had nothing more to do. */
export interface Running {
  pids: number[];
  /** Is told of every change to a parent or a child. */
  onChange?(type: string, json: string): void;
  settle(work: Work): Promise<number>;
  recheck?(): Promise<number>;
  stop?(): Promise<unknown>;
}

export interface Contender {
  needsEvents?: boolean;
  start(arena: Arena): Promise<Running>;
}

export interface Program {
  bundle: string;
  /** For Node. */
  flags: string[];
  target: 'knative' | 'kubernetes';
}

const TEMPLATE_HASH = 'bench';

/** With the flags and the variables of a pod. */
export function launch(
  { embedded }: Arena,
  { bundle, flags, target }: Program,
  onLine?: (line: string) => void,
  pod = 'site-0',
) {
  const release = { STILLPOINT_RELEASE: 'bench', STILLPOINT_ACCOUNT: 'site' };
  const replica = { STILLPOINT_POD: pod, STILLPOINT_TEMPLATE_HASH: TEMPLATE_HASH, STILLPOINT_NAMESPACE: 'default' };
  const env = { KUBECONFIG: embedded.kubeconfig, STILLPOINT_TARGET: target, ...release, ...replica };
  return startInstance(bundle, env, { flags, onLine });
}

export const knative = (program: Program, instances = 1): Contender => ({
  needsEvents: true,
  async start(arena) {
    const fleet = await Promise.all(Array.from({ length: instances }, () => launch(arena, program)));
    const pids = fleet.map(({ pid }) => pid);
    const relay = new Relay(...fleet.map(({ url }) => url));
    return {
      pids,
      onChange: (type, json) => relay.forward(type, json),
      async settle({ parents, children, synced }) {
        await inParallel(parents, (json) => relay.announce('ADDED', json), WIDTH);
        await synced;
        await relay.answered(parents.length + children);
        return Math.max(...(await Promise.all(pids.map(lastWrite))));
      },
      recheck: () => relay.post('dev.knative.sources.ping').then(() => lastWrite(pids[0])),
      stop: () => relay.answered(0).then(() => Promise.all(fleet.map(({ stop }) => stop('SIGTERM')))),
    };
  },
});

export const kubernetes = (program: Program, replicas = 1): Contender => ({
  async start(arena) {
    const log = new EventEmitter();
    const swept = once(log, 'swept');
    const pods = Array.from({ length: replicas }, (_, index) => `site-${index}`);
    if (replicas > 1) await arena.createReadyPods(pods, { 'pod-template-hash': TEMPLATE_HASH });
    const onLine = (line: string) => line.includes('Swept ') && log.emit('swept');
    const fleet = await Promise.all(pods.map((pod) => launch(arena, program, onLine, pod)));
    const pids = fleet.map(({ pid }) => pid);
    return {
      pids,
      settle: ({ synced }) => synced.then(async () => Math.max(...(await Promise.all(pids.map(lastWrite))))),
      recheck: () => swept.then(() => lastWrite(pids[0])),
      stop: () => Promise.all(fleet.map(({ stop }) => stop('SIGTERM'))),
    };
  },
});

export const controllerRuntime = (program: string, readsSecret = false): Contender => ({
  async start({ embedded }) {
    const env = { KUBECONFIG: embedded.kubeconfig, READS_SECRET: readsSecret ? 'true' : '' };
    const child = spawn(program, { env, stdio: 'ignore' });
    await once(child, 'spawn');
    const kill = () => child.kill('SIGKILL');
    process.once('exit', kill);
    const pid = child.pid as number;
    return {
      pids: [pid],
      settle: ({ synced }) => synced.then(() => lastWrite(pid)),
      recheck: () => lastWrite(pid),
      stop: () => kill() && once(child, 'exit').then(() => process.off('exit', kill)),
    };
  },
});

/** Only the writes that nobody can do without: each child, then the status. */
export const floor: Contender = {
  start: async (arena) => ({
    pids: [],
    async settle({ parents, synced }) {
      await inParallel(parents, (json) => writeAll(arena, JSON.parse(json)), WIDTH);
      await synced;
      return performance.now();
    },
  }),
};

async function writeAll(arena: Arena, parent) {
  const { apiVersion, kind, metadata, spec } = parent;
  const { name, uid } = metadata;
  const ownerReferences = [{ apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true }];
  for (const child of childrenOf(name, spec)) {
    const path = `${PATHS[child.kind as Kind]}/${child.metadata.name}?fieldManager=floor&force=true`;
    await arena.call('PATCH', path, { ...child, metadata: { ...child.metadata, ownerReferences } }, 'apply-patch+yaml');
  }
  const synced = {
    type: 'Synced',
    status: 'True',
    reason: 'Applied',
    message: '',
    lastTransitionTime: metadata.creationTimestamp,
  };
  const status = { observedGeneration: metadata.generation, conditions: [synced] };
  await arena.call('PUT', `${PATHS.Site}/${name}/status`, { ...parent, status });
}
