// A cluster in which an operator is installed, with its CRDs, rights and webhooks, but with nothing that sends it events.
import { CRD, crdNameOf } from '../../../definition/crd.ts';
import type { FunctionDefinition } from '../../../definition/definition.ts';
import type { OperatorDefinition } from '../../../definition/operator.ts';
import { DEPLOYMENT, NAMESPACE } from '../../../deploy/installed-kinds.ts';
import { manifestsOf } from '../../../deploy/manifests.ts';
import type { KubeClient } from '../../../kube/client.ts';
import { recordsAt } from '../../../kube/json.ts';
import { type KubeObject, type LiveObject, sameKind } from '../../../kube/objects.ts';
import { applyAll, ensureNamespace, placed } from '../../../local/apply-all.ts';
import type { EmbeddedCluster } from '../../../local/cluster/embedded-cluster.ts';
import { SharedEnvironment } from '../../../local/environment.ts';
import { containerVariables } from '../../../local/knative/service.ts';
import { embeddedSite } from '../../../local/sites.ts';

export interface Subject {
  operator: OperatorDefinition;
  /** The one that reconciles the sample. */
  fn: FunctionDefinition;
  sample: KubeObject;
  objects: readonly KubeObject[];
  outside?(parent: LiveObject): unknown;
}

export interface Lab extends Subject {
  admin: KubeClient;
  /** Has the operator's rights. */
  account: KubeClient;
  /** Where the operator counts as installed. */
  namespace: string;
  /** Those of `objects` of which each run gets its own. The rest are in the cluster already. */
  objects: readonly KubeObject[];
  /** Runs would meet in the objects that they write or list, so they take turns. */
  isExclusive: boolean;
  /** Every run's clock begins here. */
  startedAt: number;
  close(): void;
}

export async function openLab(cluster: EmbeddedCluster, subject: Subject): Promise<Lab> {
  const { operator, objects } = subject;
  const [site, environment] = [embeddedSite(cluster), new SharedEnvironment()];
  const { client: admin, namespace } = site;
  const close = (): void => {
    environment.clear();
    site.close();
  };
  try {
    const crds = objects.filter((object) => sameKind(object, CRD));
    await applyAll(admin, crds);
    const manifests = manifestsOf([operator], { namespace, target: 'kubernetes', registry: 'local' }).objects;
    await site.install(manifests.filter(isNeeded), [operator]);
    const own = operator.functions.flatMap(({ resource }) => (resource.own ? crdNameOf(resource) : []));
    await Promise.all([...own, ...crds.map(({ metadata }) => metadata.name)].map((name) => backdate(admin, name)));

    const sample = await placed(admin, subject.sample, 'default');
    const home = sample.metadata.namespace;
    const given = await Promise.all(
      objects.filter((object) => !crds.includes(object)).map((object) => placed(admin, object, home ?? 'default')),
    );
    const isExclusive = operator.functions.some(reachesOthers);
    const isPerRun = (object: KubeObject): boolean =>
      isExclusive
        ? !sameKind(object, NAMESPACE) && object.metadata.namespace !== namespace
        : object.metadata.namespace === home;
    for (const { metadata } of [sample, ...given]) await ensureNamespace(admin, metadata.namespace);
    await applyAll(
      admin,
      given.filter((object) => !isPerRun(object)),
    );

    const workload = manifests.find((object) => sameKind(object, DEPLOYMENT) && object.metadata.name === operator.name);
    if (workload) environment.add(await containerVariables(workload, admin));
    const account = await site.clientOf(operator.name);
    const lab = { admin, account, namespace, isExclusive, startedAt: Date.now(), close };
    return { ...subject, ...lab, sample, objects: given.filter(isPerRun) };
  } catch (error) {
    close();
    throw error;
  }
}

/** These policies guard against other releases, of which there are none here, and slow down every write. */
const isNeeded = ({ kind }: KubeObject): boolean => !kind.startsWith('ValidatingAdmissionPolicy');

const reachesOthers = ({ resource, owns, reads }: FunctionDefinition): boolean =>
  !resource.namespaced ||
  owns.some(({ anywhere }) => anywhere) ||
  reads.some((kind) => kind.anywhere && (kind.namespaced || kind.patch || kind.delete));

/** The API server holds up each create for two seconds while the kind's CRD is less than five seconds established. */
async function backdate(client: KubeClient, name: string): Promise<void> {
  const ref = { ...CRD, name };
  const index = recordsAt(await client.get(ref), ['status', 'conditions']).findIndex(
    ({ type }) => type === 'Established',
  );
  const path = `/status/conditions/${index}/lastTransitionTime`;
  await client.patch(ref, [{ op: 'replace', path, value: '2020-01-01T00:00:00Z' }], { subresource: 'status' });
}
