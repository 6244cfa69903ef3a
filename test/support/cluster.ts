import path from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import { KubeClient } from '../../shared/kube/client.ts';
import type { KubeObject } from '../../shared/kube/objects.ts';
import { accountToken } from '../../shared/local/accounts.ts';
import { type ClusterOptions, EmbeddedCluster } from '../../shared/local/cluster/embedded-cluster.ts';
import { run } from '../../shared/local/cluster/programs.ts';
import { writeKubeconfig } from '../../shared/local/cluster/write-kubeconfig.ts';
import { backdate } from '../../shared/testing/backdate.ts';
import { takeSnapshot } from './snapshot.ts';
import { untilAccepted } from './until.ts';

const CRD = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' };

export type TestCluster = ReturnType<typeof useCluster>;

/** What an earlier file left for the next. Workers keep their modules, and a cluster ends with its worker. */
const spares: { embedded: EmbeddedCluster; restore: () => Promise<void> }[] = [];
let serial = 0;

/** For an API server: a seventh less CPU, for about 500 MB of memory. */
const LAZY_GC = { GOGC: '400' };

/**
 * A cluster that the enclosing file or `describe` has to itself, and finds empty. Its members work from the first
 * `beforeAll` after this call. Without options it is handed on afterwards, which saves the next file a start.
 * With any, such as `own` for a test that stops the API server, it is started and stopped here.
 * The release is `version`, else K8S_VERSION, else the default. The controller manager runs only if asked for.
 */
export function useCluster(options: ClusterOptions & { own?: true } = {}) {
  const isShared = Object.values(options).every((value) => value === undefined);
  let embedded: EmbeddedCluster;
  let restore: (() => Promise<void>) | undefined;
  const clients: KubeClient[] = [];
  const kubectlCache = `kubectl-${++serial}`;

  beforeAll(async () => {
    const version = options.version ?? (process.env.K8S_VERSION || undefined);
    const spare = isShared ? spares.pop() : undefined;
    const apiServerEnv = { ...LAZY_GC, ...options.apiServerEnv };
    embedded =
      spare?.embedded ?? (await EmbeddedCluster.start({ controllerManager: false, ...options, version, apiServerEnv }));
    // One snapshot for its life: just after a restore, the API server may register a deleted CRD's group once more.
    if (isShared) restore = spare?.restore ?? (await takeSnapshot(embedded));
  });
  afterAll(async () => {
    for (const client of clients) client.connection.close();
    if (!restore) return embedded?.stop();
    for (const { spec } of await embedded.client.list(CRD)) {
      for (const { name } of spec.versions) {
        embedded.client.discovery.forget({ apiVersion: `${spec.group}/${name}`, kind: spec.names.kind });
      }
    }
    await restore();
    spares.push({ embedded, restore });
  });

  return {
    /** For `stopApiServer`, `startApiServer`, `access`, `folder` and `binaries.version`. */
    get embedded() {
      return embedded;
    },
    /** The administrator's client. */
    get client() {
      return embedded.client;
    },
    /** The path of the administrator's kubeconfig. */
    get kubeconfig() {
      return embedded.kubeconfig;
    },

    /** Returns standard output, and throws if kubectl fails. */
    async kubectl(args: string[], input?: string) {
      const flags = ['--kubeconfig', embedded.kubeconfig, '--cache-dir', path.join(embedded.folder, kubectlCache)];
      const running = run(embedded.binaries.kubectl ?? 'kubectl', [...flags, ...args], { maxBuffer: 2 ** 28 });
      running.child.stdin?.end(input);
      return (await running).stdout;
    },

    /** Creates a namespace that no other test has, and returns its name. */
    async namespace(prefix = 'test') {
      const name = `${prefix}-${++serial}`;
      await embedded.client.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
      return name;
    },

    /** Applies a CRD, and waits until each served version is in discovery and can be listed. */
    async installCrd(crd: KubeObject) {
      const { client } = embedded;
      const { group, names, versions } = (await client.apply(crd, { manager: 'test' })).spec as {
        group: string;
        names: { kind: string };
        versions: { name: string; served: boolean }[];
      };
      for (const { name } of versions.filter(({ served }) => served)) {
        const type = { apiVersion: `${group}/${name}`, kind: names.kind };
        client.discovery.forget(type);
        await untilAccepted(() => client.list(type), `${type.kind} to be served`);
      }
      await backdate(client, crd.metadata.name);
      await embedded.restartControllers();
    },

    /** Acts as a ServiceAccount, which is created if it is missing. */
    async asAccount(namespace: string, name: string) {
      const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { namespace, name } };
      await embedded.client.apply(account, { manager: 'test' });
      const token = await accountToken(embedded.client, namespace, name);
      const file = path.join(embedded.folder, `account-${++serial}.kubeconfig`);
      const kubeconfig = await writeKubeconfig(file, { ...embedded.access, token });
      const client = await KubeClient.connect({ kubeconfig });
      clients.push(client);
      return { client, kubeconfig, token };
    },
  };
}
