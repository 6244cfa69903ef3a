// What Knative's autoscaler, as it is configured out of the box, makes of a Service. Only one instance really runs.
import { valueAt } from '../../shared/kube/json.ts';
import type { KubeObject } from '../../shared/kube/objects.ts';

/** The autoscaler looks again this much later, and the pod's proxy then waits for a quiet period. */
const RECHECK_S = 3;
const DRAIN_S = 30;

const settingOf = (service: KubeObject, name: string, stock: number): number =>
  Number.parseFloat(
    String(
      valueAt(service, ['spec', 'template', 'metadata', 'annotations', `autoscaling.knative.dev/${name}`]) ?? stock,
    ),
  );

/** Every open request is load, one that only waits included. */
export const podsFor = (service: KubeObject, openRequests: number): number =>
  Math.ceil(
    openRequests /
      ((settingOf(service, 'target', 100) * settingOf(service, 'target-utilization-percentage', 70)) / 100),
  );

/** How long a pod outlasts its last request. */
export const idleSecondsOf = (service: KubeObject): number => settingOf(service, 'window', 60) + RECHECK_S + DRAIN_S;
