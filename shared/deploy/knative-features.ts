// The parts of a pod that Knative Serving takes only behind a feature flag, or never.
import type { OperatorDefinition } from '../definition/operator.ts';
import { UsageError } from '../kube/errors.ts';
import { valueAt } from '../kube/json.ts';
import type { ObjectRef } from '../kube/objects.ts';

export const FEATURES: ObjectRef = {
  apiVersion: 'v1',
  kind: 'ConfigMap',
  namespace: 'knative-serving',
  name: 'config-features',
};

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
