// An operator on Knative Serving.
import { SERVERLESS_LABEL } from '../definition/names.ts';
import type { OperatorDefinition } from '../definition/operator.ts';
import type { KubeObject } from '../kube/objects.ts';
import { headOf, type Installation } from './installation.ts';
import { SERVICE, SINK_BINDING } from './installed-kinds.ts';
import { type PodRelease, podOf } from './operator-pod.ts';
import { sinkOf } from './sources.ts';
import { requestTimeoutSeconds } from './triggers.ts';

// Knative's own default has no bound, and the API server is what all instances wait for.
const DEFAULT_MAX_SCALE = 10;

export function serviceObjects(
  operator: OperatorDefinition,
  release: PodRelease,
  installation: Installation,
): KubeObject[] {
  const { name, settings } = operator;
  const timeoutSeconds = requestTimeoutSeconds(operator);
  const service = headOf(SERVICE, name, installation, name);
  // A binding that names its subject does nothing until that exists, and then costs a second revision.
  const bound = { 'stillpoint.dev/sink-binding': name };
  service.metadata.labels = {
    ...service.metadata.labels,
    ...bound,
    'networking.knative.dev/visibility': 'cluster-local',
    // Some clusters bind only the workloads that ask for it.
    'bindings.knative.dev/include': 'true',
  };
  const annotations = {
    'autoscaling.knative.dev/min-scale': String(settings.minScale),
    'autoscaling.knative.dev/max-scale': String(settings.maxScale ?? Math.max(DEFAULT_MAX_SCALE, settings.minScale)),
    'autoscaling.knative.dev/target': String(settings.concurrency),
    'autoscaling.knative.dev/target-utilization-percentage': '100',
    // The shortest that Knative allows. An idle pod lasts this long, and then 30 s more while its proxy drains.
    'autoscaling.knative.dev/window': '6s',
    // By default it is a tenth of the window, in which a moment's burst would count as a panic.
    'autoscaling.knative.dev/panic-window-percentage': '100',
    // With the activator always in the path, the last pod need not wait for it to be put back.
    'autoscaling.knative.dev/target-burst-capacity': '-1',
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
      spec: { subject: { ...SERVICE, selector: { matchLabels: bound } }, sink: sinkOf(installation) },
    },
    {
      ...service,
      spec: { template: { metadata: { labels: { [SERVERLESS_LABEL]: 'true' }, annotations }, spec: pod } },
    },
  ];
}
