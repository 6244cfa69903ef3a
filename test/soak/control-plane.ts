import { access, cp, mkdtemp, rm, symlink } from 'node:fs/promises';
import path from 'node:path';
import { installCrd } from '../../shared/deploy/install-crd.ts';
import { etcdSocketIn, startControllerManager, startEtcd } from '../../shared/local/cluster/control-plane.ts';
import type { Daemon } from '../../shared/local/cluster/daemon.ts';
import { EmbeddedCluster } from '../../shared/local/cluster/embedded-cluster.ts';
import { untilAccepted } from '../support/until.ts';
import { servePlans } from './neighbours.ts';
import tenant from './tenant.ts';

export type ControlPlane = Awaited<ReturnType<typeof startControlPlane>>;

/**
 * The controller manager starts after the CRD, and again after the API server. Left alone, its garbage collector
 * would take up to half a minute to notice either.
 */
export async function startControlPlane() {
  const embedded = await EmbeddedCluster.start({
    controllerManager: false,
    version: process.env.K8S_VERSION || undefined,
  });
  const program = embedded.binaries.controllerManager;
  if (!program) throw new Error('The soak needs kube-controller-manager, for its garbage collector.');
  await installCrd(embedded.client, tenant);
  await servePlans(embedded.client, true);
  // Deployments get their status from `runPods`.
  const startManager = () => startControllerManager(program, embedded.folder, ['deployment', 'replicaset']);
  let manager = startManager();
  let etcd: { folder: string; daemon?: Daemon } = { folder: embedded.folder };
  return {
    embedded,
    /** Only while the API server is down, so that nothing is written. Returns the way back, for another such time. */
    async backUpEtcd() {
      const folder = await mkdtemp(path.join(embedded.folder, 'b'));
      const filter = (file: string) => !file.endsWith('.tmp');
      await cp(path.join(etcd.folder, 'etcd'), path.join(folder, 'etcd'), { recursive: true, filter });
      // A new etcd starts from the copy, and takes over the socket that the API server knows.
      return async () => {
        await etcd.daemon?.stop();
        etcd = { folder, daemon: startEtcd(embedded.binaries.etcd, folder) };
        await untilAccepted(() => access(etcdSocketIn(folder)).then(() => true), 'the restored etcd');
        await rm(etcdSocketIn(embedded.folder));
        await symlink(etcdSocketIn(folder), etcdSocketIn(embedded.folder));
      };
    },
    /** @param whileAlone Runs once the API server is back, before the controllers are. */
    async restart(whileDown: () => Promise<void>, whileAlone: () => Promise<void>) {
      await Promise.all([embedded.stopApiServer(), manager.stop()]);
      await whileDown();
      await embedded.startApiServer();
      await whileAlone();
      manager = startManager();
    },
    async stop() {
      await Promise.all([manager.stop(), etcd.daemon?.stop()]);
      await embedded.stop();
    },
  };
}
