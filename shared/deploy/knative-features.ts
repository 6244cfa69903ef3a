// What Knative does only behind a feature flag, or never.
import type { OperatorDefinition } from '../definition/operator.ts';
import { UsageError } from '../kube/errors.ts';
import { valueAt } from '../kube/json.ts';
import { describe, type KubeObject, type ObjectRef, refOf } from '../kube/objects.ts';
import type { DeliveryOptions } from './triggers.ts';

export const FEATURES: ObjectRef = {
  apiVersion: 'v1',
  kind: 'ConfigMap',
  namespace: 'knative-serving',
  name: 'config-features',
};

export const EVENTING_FEATURES: ObjectRef = { ...FEATURES, namespace: 'knative-eventing' };

const STOCK_VOLUMES = ['secret', 'configMap', 'projected', 'emptyDir'];
const VOLUME_FEATURES = new Map([
  ['persistentVolumeClaim', 'persistent-volume-claim'],
  ['hostPath', 'volumes-hostpath'],
  ['csi', 'volumes-csi'],
  ['image', 'volumes-image'],
  ['ephemeral', 'volumes-ephemeral'],
]);

const OTHERWISE = 'or use --target kubernetes.';

/** A sentence for each feature that the operator needs, by the feature's name. Throws if no feature would help. */
export function neededFeatures({ name, settings }: OperatorDefinition): Map<string, string> {
  const needed = new Map<string, string>();
  const need = (setting: string, suffix: string): void => {
    const feature = `kubernetes.podspec-${suffix}`;
    const cure = `Enable it in the ConfigMap ${FEATURES.namespace}/${FEATURES.name}, ${OTHERWISE}`;
    needed.set(feature, `Knative refuses settings.${setting} of ${name} without its feature ${feature}. ${cure}`);
  };
  for (const key of ['nodeSelector', 'tolerations', 'affinity'] as const) {
    if (Object.keys(settings[key] ?? {}).length > 0) need(key, key.toLowerCase());
  }
  for (const [variable, value] of Object.entries(settings.env)) {
    if (valueAt(value, ['fieldRef'])) need(`env.${variable}`, 'fieldref');
  }
  for (const { name: volume, ...sources } of settings.volumes) {
    const [source = ''] = Object.keys(sources);
    const feature = VOLUME_FEATURES.get(source);
    if (feature) need(`volumes.${volume}`, feature);
    else if (!STOCK_VOLUMES.includes(source)) {
      throw new UsageError(
        `Knative takes no ${source} volume. Remove ${volume} from the settings of ${name}, ${OTHERWISE}`,
      );
    }
    const isWritten = source === 'persistentVolumeClaim' && !valueAt(sources, [source, 'readOnly']);
    if (isWritten) need(`volumes.${volume}`, 'persistent-volume-write');
  }
  if (settings.volumeMounts.some((mount) => 'mountPropagation' in mount))
    need('volumeMounts', 'volumes-mount-propagation');
  return needed;
}

/** A sentence for each feature of Knative Eventing that the options need, by the feature's name. */
export function neededEventingFeatures({ oidc, url, retryAfter }: DeliveryOptions): Map<string, string> {
  const need = (flag: string, feature: string): [string, string] => [
    feature,
    `${flag} needs Knative's feature ${feature}. Enable it in the ConfigMap ${EVENTING_FEATURES.namespace}/${EVENTING_FEATURES.name}.`,
  ];
  return new Map([
    ...(oidc || url ? [need(url ? '--target deno' : '--oidc', 'authentication-oidc')] : []),
    ...(retryAfter ? [need('--retry-after', 'delivery-retryafter')] : []),
  ]);
}

/** Returns warnings about someone else's Broker, and throws if it cannot serve. */
export function checkBroker(broker: KubeObject, { retryAfter }: DeliveryOptions): string[] {
  const name = describe(refOf(broker));
  const { annotations = {} } = broker.metadata;
  const brokerClass = annotations['eventing.knative.dev/broker.class'];
  const refuse = (reason: string, flag: string): never => {
    throw new UsageError(`${name} is of the class ${brokerClass}, which ignores ${reason}. Leave out ${flag}.`);
  };
  if (brokerClass === 'RabbitMQBroker')
    refuse("a Trigger's filters, so every function would get every event", '--broker');
  if (brokerClass === 'Kafka' || brokerClass === 'KafkaNamespaced')
    return retryAfter ? refuse('Retry-After', '--retry-after') : [];
  if (brokerClass !== 'MTChannelBasedBroker')
    return [`${name} is of an unknown class. It must honour a Trigger's filters.`];
  const asynchronous = 'messaging.knative.dev/async-handler';
  if (annotations[asynchronous] === 'true') return [];
  return [
    `On an in-memory channel, one slow parent holds back the others unless ${name} has the annotation ${asynchronous}: "true".`,
  ];
}
