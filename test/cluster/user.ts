// What the story's user does and sees, with nothing but the command line and the API server.
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll } from 'vitest';
import { baseOption } from '../../shared/cli/image-options.ts';
import { CRD, POLICY, POLICY_BINDING } from '../../shared/deploy/installed-kinds.ts';
import { KubeClient } from '../../shared/kube/client.ts';
import { conditionOf } from '../../shared/kube/objects.ts';
import { inParallel } from '../../shared/kube/parallel.ts';
import { serves } from '../../shared/local/apply-all.ts';
import { run } from '../../shared/local/cluster/programs.ts';
import { until } from '../support/until.ts';
import { startTally } from './tally.ts';

export const { REGISTRY: registry, BASE_IMAGE: base = baseOption().defaultValue } = process.env;
const GROUP = 'story.stillpoint.dev';
const WEBSITES = 'websites.website.stillpoint.dev';
const LONG_MS = 300_000;

const fileOf = (relative: string): string => fileURLToPath(new URL(relative, import.meta.url));
const typeOf = (kind: string) => ({ apiVersion: `${GROUP}/v1`, kind });

export const plays = (target: string): boolean => (process.env.STORY_TARGET ?? target) === target;

export const numbered = (prefix: string, count: number) => Array.from({ length: count }, (_, n) => `${prefix}-${n}`);

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return Math.round((performance.now() - start) / 100) / 10;
}

/** Works in namespaces of its own. It removes them afterwards, with its functions and their CRDs. */
export function useUser(flags: string[]) {
  const id = `story-${randomBytes(3).toString('hex')}`;
  const [operators, apps] = [`${id}-operators`, `${id}-apps`];
  let client: KubeClient;
  let hadWebsites = true;

  const stillpoint = async (...args: string[]) =>
    (await run(process.execPath, [fileOf('../../bin/stillpoint.js'), ...args])).stdout;
  const files = (words: string[]) =>
    words.map((word) => (word.startsWith('--') ? word : fileOf(`functions/${word}.ts`)));
  const install = ['--namespace', operators, '--registry', registry, ...flags];

  const user = {
    operators,
    apps,
    get client() {
      return client;
    },
    /** These two take the names of functions, and flags. */
    deploy: (...words: string[]) => stillpoint('deploy', ...files(words), ...install, '--base', base),
    undeploy: (...words: string[]) => stillpoint('undeploy', ...words, '--namespace', operators),

    kubectl: async (...args: string[]) => (await run('kubectl', args)).stdout,

    build: (name: string, tag: string) =>
      stillpoint('build', ...files([name]), '--registry', registry, '--base', base, '--tag', tag),

    /** As GitOps does it: `build`, then `manifests` into a server-side apply. */
    async applyManifests(name: string, tag: string) {
      await user.build(name, tag);
      const manifests = await stillpoint('manifests', ...files([name]), ...install, '--tag', tag);
      const applying = run('kubectl', ['apply', '--server-side', '--force-conflicts', '--filename', '-']);
      applying.child.stdin.end(manifests);
      await applying;
    },

    async createNamespace(suffix: string) {
      const metadata = { name: `${id}-${suffix}`, labels: { [GROUP]: id } };
      return (await client.apply({ apiVersion: 'v1', kind: 'Namespace', metadata })).metadata.name;
    },
    startTally: () => startTally(client, apps, base),

    write: (kind: string, names: string[], spec: object, namespace = apps) =>
      inParallel(names, (name) => client.apply({ ...typeOf(kind), metadata: { name, namespace }, spec })),
    removeAll: (kind: string) => run('kubectl', ['delete', '--raw', `/apis/${GROUP}/v1/namespaces/${apps}/${kind}`]),
    get: (kind: string, name: string, namespace = apps) => client.get({ ...typeOf(kind), name, namespace }),
    child: (name: string) => client.get({ apiVersion: 'v1', kind: 'ConfigMap', name, namespace: apps }),
    sees: (name: string, text: string) =>
      until(async () => (await user.child(name))?.data.text === text, `ConfigMap ${name} to say "${text}"`),

    /** Waits until every parent of the kind has been reconciled as it now is. */
    async settled(kind: string, namespace = apps) {
      const isSynced = (parent) =>
        conditionOf(parent, 'Synced')?.status === 'True' &&
        parent.status.observedGeneration === parent.metadata.generation;
      const check = async () => (await client.list(typeOf(kind), { namespace })).every(isSynced) || sleep(500);
      await until(check, `every ${kind} to be Synced`, 120_000);
    },

    /** The pods of a function or another account, those that are stopping included. */
    pods: async (name: string) =>
      (await client.list({ apiVersion: 'v1', kind: 'Pod' }, { namespace: operators })).filter(
        ({ spec }) => spec.serviceAccountName === name,
      ),
    hasPods: (name: string, count: number) =>
      until(async () => (await user.pods(name)).length === count || sleep(400), `${count} pods of ${name}`, LONG_MS),
    async mostPods(name: string, seconds: number) {
      let most = 0;
      for (const end = performance.now() + seconds * 1000; performance.now() < end; await sleep(1000)) {
        most = Math.max(most, (await user.pods(name)).length);
      }
      return most;
    },
  };

  beforeAll(async () => {
    client = await KubeClient.connect();
    hadWebsites = !!(await client.get({ ...CRD, name: WEBSITES }));
    await user.createNamespace('apps');
  });
  afterAll(async () => {
    const installed = `stillpoint.dev/installation-namespace=${operators}`;
    const kinds = 'mutatingwebhookconfigurations,validatingwebhookconfigurations,clusterrolebindings,clusterroles';
    await run('kubectl', ['delete', `${kinds},serviceaccounts`, '--all-namespaces', '--selector', installed]);
    for (const type of [POLICY, POLICY_BINDING]) {
      const policies = (await serves(client, type)) ? await client.list(type) : [];
      for (const policy of policies.filter(({ metadata }) =>
        [GROUP, operators, ...(hadWebsites ? [] : [WEBSITES])].some((part) => metadata.name.includes(part)),
      ))
        await client.delete(policy);
    }
    const names = (await client.list(CRD)).map(({ metadata }) => metadata.name);
    const added = names.filter((name) => name.endsWith(GROUP) || (name === WEBSITES && !hadWebsites));
    if (added.length > 0) await run('kubectl', ['delete', 'crd', ...added]);
    await run('kubectl', ['delete', 'namespace', '--selector', `${GROUP}=${id}`, '--wait=false']);
    await run('kubectl', ['delete', 'namespace', operators, '--ignore-not-found', '--wait=false']);
    client.connection.close();
  });
  return user;
}
