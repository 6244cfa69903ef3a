// Installs a bundle as OLM does for an OperatorGroup of all namespaces, in as far as an operator can tell.
import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import * as kinds from '../../../shared/deploy/installed-kinds.ts';
import { refOf } from '../../../shared/kube/objects.ts';
import { issue } from '../../../shared/webhooks/certificates/issue.ts';
import { MUTATING, VALIDATING } from '../../../shared/webhooks/configuration.ts';
import { untilAccepted } from '../../support/until.ts';
import { objectsIn } from './helm.ts';

export function readBundle(folder: string) {
  const manifests = path.join(folder, 'manifests');
  const all = readdirSync(manifests).flatMap((file) => objectsIn(readFileSync(path.join(manifests, file), 'utf8')));
  const csv = all.find(({ kind }) => kind === 'ClusterServiceVersion');
  return { csv, objects: all.filter((object) => object !== csv) };
}

/** OLM replaces whole objects, and so drops what others have added. */
const replace = (client, object) =>
  untilAccepted(async () => {
    const live = await client.get(refOf(object));
    if (!live) return client.create(object);
    const { plural, namespaced } = await client.resolve(object);
    const { name, namespace } = object.metadata;
    const root = `/${object.apiVersion === 'v1' ? 'api' : 'apis'}/${object.apiVersion}`;
    const body = { ...object, metadata: { ...object.metadata, resourceVersion: live.metadata.resourceVersion } };
    return client.request({
      method: 'PUT',
      path: `${root}${namespaced ? `/namespaces/${namespace}` : ''}/${plural}/${name}`,
      body,
    });
  });

export async function installBundle({ client }, folder: string, namespace: string) {
  const { csv, objects } = readBundle(folder);
  for (const { metadata, ...object } of objects)
    await replace(client, {
      ...object,
      metadata: { ...metadata, ...(object.kind !== kinds.CRD.kind && { namespace }) },
    });
  const { permissions = [], clusterPermissions, deployments } = csv.spec.install.spec;
  for (const [index, { serviceAccountName, rules }] of [...permissions, ...clusterPermissions].entries()) {
    const name = `${csv.metadata.name}-${index}`;
    await client.apply({ ...kinds.ACCOUNT, metadata: { namespace, name: serviceAccountName } });
    await client.apply({ ...kinds.CLUSTER_ROLE, metadata: { name }, rules });
    await client.apply({
      ...kinds.CLUSTER_ROLE_BINDING,
      metadata: { name },
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name },
      subjects: [{ kind: 'ServiceAccount', namespace, name: serviceAccountName }],
    });
  }
  for (const { name, spec } of deployments) {
    const definitions = csv.spec.webhookdefinitions?.filter(({ deploymentName }) => deploymentName === name) ?? [];
    if (definitions.length > 0)
      await installWebhooks(client, { namespace, name: `${name}-service` }, definitions, spec);
    spec.template.metadata.annotations = csv.metadata.annotations;
    await replace(client, {
      ...kinds.DEPLOYMENT,
      metadata: { namespace, name },
      spec: { ...spec, revisionHistoryLimit: 1 },
    });
  }
}

async function installWebhooks(client, service, definitions, { selector, template }) {
  const ports = [{ port: definitions[0].containerPort, targetPort: definitions[0].targetPort }];
  await client.apply({
    ...kinds.CLUSTER_IP_SERVICE,
    metadata: service,
    spec: { selector: selector.matchLabels, ports },
  });
  const secret = { ...kinds.SECRET, metadata: { ...service, name: `${service.name}-cert` } };
  const { cert, key } = await issue(`${service.name}.${service.namespace}.svc`, Date.now());
  const { data } =
    (await client.get(refOf(secret))) ??
    (await client.create({ ...secret, stringData: { 'tls.crt': cert, 'tls.key': key } }));
  template.spec.volumes = [{ name: 'webhook-cert', secret: { secretName: secret.metadata.name } }];
  template.spec.containers[0].volumeMounts = [
    { name: 'webhook-cert', mountPath: '/tmp/k8s-webhook-server/serving-certs' },
  ];
  for (const { type, generateName: name, webhookPath, containerPort, conversionCRDs = [], ...given } of definitions) {
    const clientConfig = { service: { ...service, path: webhookPath, port: containerPort }, caBundle: data['tls.crt'] };
    const { rules, failurePolicy, matchPolicy, objectSelector, sideEffects, admissionReviewVersions } = given;
    const webhook = {
      name,
      clientConfig,
      rules,
      failurePolicy,
      matchPolicy,
      objectSelector,
      sideEffects,
      admissionReviewVersions,
    };
    const configuration = { MutatingAdmissionWebhook: MUTATING, ValidatingAdmissionWebhook: VALIDATING }[type];
    if (configuration) await client.apply({ ...configuration, metadata: { name }, webhooks: [webhook] });
    for (const crd of conversionCRDs)
      await client.patch({ ...kinds.CRD, name: crd }, { spec: { conversion: { webhook: { clientConfig } } } });
  }
}
