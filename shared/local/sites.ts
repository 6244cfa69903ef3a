// Where the local runtime runs: in an embedded cluster, which is ours, or in a real one, which is not.

import path from 'node:path';
import { functionsOf, type OperatorDefinition } from '../definition/operator.ts';
import { crdWithoutWebhooks } from '../deploy/install-crd.ts';
import { CRD, DEPLOYMENT, isKnative, PING_SOURCE } from '../deploy/installed-kinds.ts';
import { KubeClient } from '../kube/client.ts';
import { UsageError } from '../kube/errors.ts';
import { type KubeObject, sameKind } from '../kube/objects.ts';
import type { Log } from '../telemetry/log.ts';
import { accountToken } from './accounts.ts';
import { applyAll } from './apply-all.ts';
import type { EmbeddedCluster } from './cluster/embedded-cluster.ts';
import { writeKubeconfig } from './cluster/write-kubeconfig.ts';
import { refuseDeployedCopy } from './deployed-copy.ts';
import { PING_SOURCE_CRD } from './knative/ping-sources.ts';
import { LocalWebhooks } from './local-webhooks.ts';

export interface Site {
  client: KubeClient;
  /** Where the functions count as installed. */
  namespace: string;
  watchNamespaces?: readonly string[];
  embedded: boolean;
  /** Puts into the cluster as much of the manifests as belongs there. */
  install(objects: readonly KubeObject[], operators: readonly OperatorDefinition[], log?: Log): Promise<void>;
  clientOf(account: string): Promise<KubeClient>;
  close(): void;
}

const NAMESPACE = 'stillpoint';

/** A PingSource is installed too, since a function sets its alarm there. */
const isStoodIn = (object: KubeObject): boolean =>
  sameKind(object, DEPLOYMENT) || (isKnative(object) && !sameKind(object, PING_SOURCE));

/** Accounts and RBAC are installed and used. With `server`, the accounts reach the cluster through that proxy. */
export function embeddedSite(cluster: EmbeddedCluster, server = cluster.access.server): Site {
  const { client, access, folder } = cluster;
  let knownCrds = 0;
  const webhooks = new LocalWebhooks(client);
  const clients = new Map<string, KubeClient>();
  return {
    client,
    namespace: NAMESPACE,
    embedded: true,
    async install(objects, operators, log) {
      const wanted = objects.filter((each) => !isStoodIn(each));
      await applyAll(client, [PING_SOURCE_CRD, ...(await webhooks.serve(wanted, operators, log))]);
      const crds = await client.list(CRD);
      if (crds.length > knownCrds) await cluster.restartControllers();
      knownCrds = crds.length;
    },
    async clientOf(account) {
      let known = clients.get(account);
      if (!known) {
        const token = await accountToken(client, NAMESPACE, account);
        const file = path.join(folder, `${account}.kubeconfig`);
        known = await KubeClient.connect({ kubeconfig: await writeKubeconfig(file, { ...access, server, token }) });
        clients.set(account, known);
      }
      // With its own discovery, because a new pod remembers nothing.
      return new KubeClient(known.connection);
    },
    close() {
      webhooks.close();
      for (const { connection } of clients.values()) connection.close();
    },
  };
}

/** Only CRDs are installed. Everything acts with the user's own rights, and only one namespace is watched. */
export function realSite(client: KubeClient, namespace = client.connection.namespace): Site {
  return {
    client,
    namespace,
    watchNamespaces: [namespace],
    embedded: false,
    async install(_objects, operators) {
      if (functionsOf(operators).length === 0)
        throw new UsageError('There are only webhooks, which a real cluster cannot reach here. Leave out --context.');
      for (const operator of operators) await refuseDeployedCopy(client, operator, namespace);
      const definers = functionsOf(operators).filter(({ resource }) => resource.own);
      const crds = await Promise.all(definers.map((fn) => crdWithoutWebhooks(client, fn)));
      await applyAll(
        client,
        crds.map(({ desired }) => desired),
      );
    },
    clientOf: async () => new KubeClient(client.connection),
    close: () => client.connection.close(),
  };
}
