// From these, OLM makes the Service, the certificate and one configuration for each webhook.
import { createHash } from 'node:crypto';
import { type JsonObject, recordsAt, valueAt } from '../../kube/json.ts';
import { type KubeObject, sameKind } from '../../kube/objects.ts';
import { MUTATING } from '../../webhooks/configuration.ts';
import { WEBHOOK_PORT_NAME } from '../operator-pod.ts';
import { isWebhookConfiguration } from '../webhook-objects.ts';

export const webhookDefinitionsOf = (objects: readonly KubeObject[]): JsonObject[] =>
  objects.flatMap((object) => (isWebhookConfiguration(object) ? admissionIn(object) : conversionIn(object)));

function admissionIn(configuration: KubeObject): JsonObject[] {
  const [phase, type] = sameKind(configuration, MUTATING)
    ? ['mutate', 'MutatingAdmissionWebhook']
    : ['validate', 'ValidatingAdmissionWebhook'];
  return (
    recordsAt(configuration, ['webhooks'])
      // One without rules would get them with its matchConditions, which OLM does not have.
      .filter(({ rules }) => rules)
      .map(({ name, clientConfig, namespaceSelector: _setByOlm, ...rest }) => ({
        type,
        generateName: shortened(`${phase}.${name}`),
        ...targetOf(clientConfig),
        ...rest,
      }))
  );
}

function conversionIn(crd: KubeObject): JsonObject[] {
  const webhook = valueAt(crd, ['spec', 'conversion', 'webhook']);
  if (!webhook) return [];
  return [
    {
      type: 'ConversionWebhook',
      generateName: shortened(`convert.${crd.metadata.name}`),
      ...targetOf(valueAt(webhook, ['clientConfig'])),
      admissionReviewVersions: valueAt(webhook, ['conversionReviewVersions']),
      sideEffects: 'None',
      conversionCRDs: [crd.metadata.name],
    },
  ];
}

function targetOf(clientConfig: unknown): JsonObject {
  const { name, path, port } = valueAt(clientConfig, ['service']) as JsonObject;
  // Despite its name, containerPort is the Service's.
  return { deploymentName: name, containerPort: port, targetPort: WEBHOOK_PORT_NAME, webhookPath: path };
}

/** OLM also uses the name as the value of a label. */
function shortened(name: string): string {
  if (name.length <= 63) return name;
  const hash = createHash('sha256').update(name).digest('hex').slice(0, 8);
  return `${name.slice(0, 40)}${hash}.stillpoint.dev`;
}
