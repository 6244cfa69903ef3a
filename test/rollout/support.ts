// Small fleets of one function, whose releases differ in the command of their pods.
import { beforeAll } from 'vitest';
import { conditionOf } from '../../shared/kube/objects.ts';
import { useCluster } from '../support/cluster.ts';
import {
  configMap,
  installThings,
  kind,
  manualClock,
  object,
  startInstance,
  sweepEvent,
  thingFunction,
  workload,
} from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';

export const ROLLOUT = { maxWave: 2, soak: '10s', deadline: '30s' };

export const commandIn = ({ spec }) => spec.template.spec.containers[0].command[0];

/** Parents are Ready unless the live command is "bad". */
const releaseOf = (command, overrides) =>
  thingFunction({
    owns: [kind('Deployment'), kind('ConfigMap'), kind('Secret')],
    reads: [kind('Secret')],
    settings: { rollout: ROLLOUT },
    async reconcile({ parent: { metadata, spec = {} }, get }) {
      const { name } = metadata;
      const password = (await get('Secret', 'vault'))?.data.password ?? '';
      const envFrom = [{ configMapRef: { name } }, { secretRef: { name } }];
      const server = workload('Deployment', name, {
        container: { command: [command], image: spec.image ?? metadata.labels?.image ?? 'db:1', envFrom },
        spec: { replicas: spec.replicas ?? 1 },
        stillpoint: { rollOnChange: spec.rolls, readyWhen: (live) => commandIn(live) !== 'bad' && !spec.isDown },
      });
      return {
        children: [
          server,
          configMap(name, { command }),
          object('Secret', name, { data: { password, format: btoa(command) } }),
          configMap(`${name}-notes`, { command }),
        ],
      };
    },
    ...overrides,
  });

export function useFleets() {
  const cluster = useCluster();
  const proxy = useProxy(cluster);
  beforeAll(() => installThings(cluster));

  /** @param overridesOf What a release has in place of the usual. */
  async function fleetOf(names, spec = {}, overridesOf = (_command) => ({})) {
    const [namespace, clock] = [await cluster.namespace(), manualClock(Date.now() + 5000)];
    const { client } = cluster;
    const env = { STILLPOINT_NAMESPACE: namespace, STILLPOINT_WATCH_NAMESPACES: namespace };
    const functionOf = (command) => releaseOf(command, overridesOf(command));
    const fn = functionOf('v1');
    const parentType = { apiVersion: fn.resource.apiVersion, kind: fn.resource.kind };
    const get = (type, name) => client.get({ ...(type === 'Thing' ? parentType : kind(type)), namespace, name });
    const self = {
      get,
      clock,
      namespace,
      instance: null,
      /** As `stillpoint rollout` has it. */
      controller: { fn, client, namespace, watched: [namespace], now: clock.now },
      start: (command, build = command) =>
        startInstance(functionOf(command), proxy, { env, clock, build, isStaged: true }),
      /** With no sweep yet. */
      install(command, build) {
        self.instance = self.start(command, build);
      },
      sweep: () => self.instance.send(sweepEvent()),
      async deploy(command, build) {
        self.install(command, build);
        await self.sweep();
      },
      /** The first parent to be reconciled is the first wave, so that one is made to come first. */
      async begin(command) {
        self.install(command);
        await self.edit(names[0], {});
        await self.pass(0);
      },
      async pass(seconds) {
        clock.advance(seconds * 1000);
        await self.sweep();
        await self.sweep();
      },
      edit: async (name, patch) => self.instance.notify(await client.patch({ ...parentType, namespace, name }, patch)),
      annotate: (name, annotations) => self.edit(name, { metadata: { annotations } }),
      async rotate(password) {
        await client.apply(object('Secret', 'vault', { metadata: { namespace }, stringData: { password } }));
        await self.sweep();
      },
      commands: async () => `${(await client.list(kind('Deployment'), { namespace })).map(commandIn)}`,
      why: async (name) => conditionOf(await get('Thing', name), 'RolloutPending'),
    };
    for (const name of names)
      await client.create({ ...parentType, metadata: { namespace, name }, ...(fn.resource.own && { spec }) });
    // As an earlier format left them: with no word of a release.
    await startInstance(fn, proxy, { env, clock }).send(sweepEvent());
    return self;
  }

  async function halted(spec, names = ['a', 'b', 'c']) {
    const it = await fleetOf(names, spec);
    await it.begin('bad');
    await it.pass(31);
    return it;
  }

  return { cluster, proxy, fleetOf, halted };
}
