// A cluster in which an operator is installed, with its CRDs, rights and webhooks, but with nothing that sends it events.
import { randomUUID } from 'node:crypto';
import path from 'node:path';
import { normalize } from '../../../apply/normalize.ts';
import { isSecret } from '../../../apply/secrets.ts';
import { CRD, crdNameOf } from '../../../definition/crd.ts';
import type { FunctionDefinition } from '../../../definition/definition.ts';
import type { OperatorDefinition } from '../../../definition/operator.ts';
import { DEPLOYMENT, NAMESPACE, SECRET } from '../../../deploy/installed-kinds.ts';
import { manifestsOf } from '../../../deploy/manifests.ts';
import type { KubeClient } from '../../../kube/client.ts';
import { type KubeObject, type LiveObject, sameKind } from '../../../kube/objects.ts';
import { accountToken } from '../../../local/accounts.ts';
import { applyAll, ensureNamespace, placed } from '../../../local/apply-all.ts';
import type { EmbeddedCluster } from '../../../local/cluster/embedded-cluster.ts';
import { writeKubeconfig } from '../../../local/cluster/write-kubeconfig.ts';
import { SharedEnvironment } from '../../../local/environment.ts';
import { containerVariables } from '../../../local/knative/service.ts';
import { embeddedSite } from '../../../local/sites.ts';
import { backdate } from '../../backdate.ts';
import { redirectKubeconfig } from './kubeconfig.ts';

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
  /** Those that the user gave, for hiding their values. */
  secrets: KubeObject[];
  /** Every run's clock begins here. */
  startedAt: number;
  close(): void;
}

/** As most clusters have one. Without it, the API server lets no claim grow. */
const STORAGE_CLASS = {
  apiVersion: 'storage.k8s.io/v1',
  kind: 'StorageClass',
  metadata: { name: 'standard', annotations: { 'storageclass.kubernetes.io/is-default-class': 'true' } },
  provisioner: 'storage.example.invalid',
  allowVolumeExpansion: true,
};

export async function openLab(cluster: EmbeddedCluster, subject: Subject): Promise<Lab> {
  const { operator, objects } = subject;
  const [site, environment] = [embeddedSite(cluster), new SharedEnvironment()];
  const { client: admin, namespace } = site;
  let restoreKubeconfig: (() => void) | undefined;
  const close = (): void => {
    restoreKubeconfig?.();
    environment.clear();
    site.close();
  };
  try {
    const crds = objects.filter((object) => sameKind(object, CRD));
    const hasClasses = objects.some((object) => sameKind(object, STORAGE_CLASS));
    await applyAll(admin, hasClasses ? crds : [...crds, STORAGE_CLASS]);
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
    const token = await accountToken(admin, namespace, operator.name);
    const kubeconfig = path.join(cluster.folder, `${randomUUID()}.kubeconfig`);
    restoreKubeconfig = redirectKubeconfig(await writeKubeconfig(kubeconfig, { ...cluster.access, token }));
    const secrets = secretsOf(operator, given);
    const lab = { admin, account, namespace, isExclusive, secrets, startedAt: Date.now(), close };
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

/** The shell's own value of a variable wins over a Secret's, so it is as secret. */
function secretsOf({ settings }: OperatorDefinition, given: KubeObject[]): KubeObject[] {
  const variables = Object.entries(settings.env).flatMap(([name, source]) =>
    typeof source === 'object' && 'secret' in source ? [[name, process.env[name] ?? '']] : [],
  );
  const ofShell = { ...SECRET, metadata: { name: '' }, stringData: Object.fromEntries(variables) };
  return [...given.filter(isSecret), ofShell].map(normalize);
}
