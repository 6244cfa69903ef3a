// An operator on Knative Serving.
import type { OperatorDefinition } from '../definition/operator.ts';
import type { KubeObject } from '../kube/objects.ts';
import { headOf, type Installation } from './installation.ts';
import { SERVICE, SINK_BINDING } from './kinds.ts';
import { podOf, type Release } from './pod.ts';
import { sinkOf } from './sources.ts';
import { requestTimeoutSeconds } from './triggers.ts';

// Knative's own default has no bound, and the API server is what all instances wait for.
const DEFAULT_MAX_SCALE = 10;

export function serviceObjects(
  operator: OperatorDefinition,
  release: Release,
  installation: Installation,
): KubeObject[] {
  const { name, settings } = operator;
  const timeoutSeconds = requestTimeoutSeconds(operator);
  const service = headOf(SERVICE, name, installation, name);
  service.metadata.labels = {
    ...service.metadata.labels,
    'networking.knative.dev/visibility': 'cluster-local',
    // Some clusters bind only the workloads that ask for it.
    'bindings.knative.dev/include': 'true',
  };
  const annotations = {
    'autoscaling.knative.dev/min-scale': String(settings.minScale),
    'autoscaling.knative.dev/max-scale': String(settings.maxScale ?? Math.max(DEFAULT_MAX_SCALE, settings.minScale)),
    'autoscaling.knative.dev/target': String(settings.concurrency),
  };
  const pod = {
    timeoutSeconds,
    // We answer only once the work is done, and Knative allows the first byte 300 s whatever the timeout.
    responseStartTimeoutSeconds: timeoutSeconds,
    ...podOf(operator, release),
  };
  return [
    {
      ...headOf(SINK_BINDING, name, installation, name),
      spec: { subject: { ...SERVICE, name }, sink: sinkOf(installation) },
    },
    { ...service, spec: { template: { metadata: { annotations }, spec: pod } } },
  ];
}
