import { installCrd } from '../../shared/deploy/install-crd.ts';
import { EmbeddedCluster } from '../../shared/local/cluster/cluster.ts';
import { startControllerManager } from '../../shared/local/cluster/control-plane.ts';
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
  // Deployments get their status, and so race with the function, but no pods.
  const startManager = () => startControllerManager(program, embedded.folder, ['replicaset']);
  let manager = startManager();
  return {
    embedded,
    /** @param whileAlone Runs once the API server is back, before the controllers are. */
    async restart(whileAlone: () => Promise<void>) {
      await Promise.all([embedded.stopApiServer(), manager.stop()]);
      await embedded.startApiServer();
      await whileAlone();
      manager = startManager();
    },
    async stop() {
      await manager.stop();
      await embedded.stop();
    },
  };
}
