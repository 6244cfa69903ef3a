// The function itself, on Knative Serving.
import type { FunctionDefinition, Quantities, SecretValue } from '../definition/definition.ts';
import type { KubeObject } from '../kube/objects.ts';
import { headOf, type Installation } from './installation.ts';
import { SERVICE, SINK_BINDING } from './kinds.ts';
import { sinkOf } from './sources.ts';
import { callerVariables, type DeliveryOptions, requestTimeoutSeconds } from './triggers.ts';

// Knative's own default has no bound, and the API server is what all instances wait for.
const DEFAULT_MAX_SCALE = 10;
const DEFAULT_RESOURCES = { requests: { cpu: '100m', memory: '128Mi' }, limits: { memory: '512Mi' } };

export interface Release {
  image: string;
  /** A digest, so that going back to earlier manifests gives the earlier id. */
  id: string;
}

/** What the runtime must know of its installation, wherever it runs. */
export function runtimeVariables(
  functionName: string,
  installation: Installation,
  options: DeliveryOptions,
): Record<string, string> {
  const { namespace, watchNamespaces } = installation;
  return {
    STILLPOINT_NAMESPACE: namespace,
    ...(watchNamespaces && { STILLPOINT_WATCH_NAMESPACES: watchNamespaces.join(',') }),
    ...(options.retryAfter && { STILLPOINT_RETRY_AFTER: 'true' }),
    ...((options.oidc || options.url) && callerVariables(functionName, installation)),
  };
}

export function serviceObjects(
  fn: FunctionDefinition,
  release: Release,
  installation: Installation,
  options: DeliveryOptions,
): KubeObject[] {
  const { name, settings } = fn;
  const timeoutSeconds = requestTimeoutSeconds(fn);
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
  const variables = {
    ...runtimeVariables(name, installation, options),
    STILLPOINT_ACCOUNT: name,
    STILLPOINT_RELEASE: release.id,
  };
  const pod = {
    serviceAccountName: name,
    timeoutSeconds,
    // We answer only once the work is done, and Knative allows the first byte 300 s whatever the timeout.
    responseStartTimeoutSeconds: timeoutSeconds,
    ...(settings.imagePullSecrets.length > 0 && {
      imagePullSecrets: settings.imagePullSecrets.map((secret) => ({ name: secret })),
    }),
    containers: [containerOf(fn, release.image, variables)],
  };
  return [
    {
      ...headOf(SINK_BINDING, name, installation, name),
      spec: { subject: { ...SERVICE, name }, sink: sinkOf(installation) },
    },
    { ...service, spec: { template: { metadata: { annotations }, spec: pod } } },
  ];
}

function containerOf({ settings }: FunctionDefinition, image: string, variables: Record<string, string>): object {
  const { requests, limits } = settings.resources ?? DEFAULT_RESOURCES;
  return {
    name: 'function',
    image,
    env: Object.entries({ ...settings.env, ...variables }).map(([name, value]) => ({ name, ...envValue(value) })),
    ...(settings.secrets.length > 0 && { envFrom: settings.secrets.map((name) => ({ secretRef: { name } })) }),
    resources: { requests: asText(requests), limits: asText(limits) },
    readinessProbe: { httpGet: { path: '/health/readiness' } },
    livenessProbe: { httpGet: { path: '/health/liveness' }, timeoutSeconds: 5 },
    securityContext: {
      runAsNonRoot: true,
      readOnlyRootFilesystem: true,
      allowPrivilegeEscalation: false,
      capabilities: { drop: ['ALL'] },
      seccompProfile: { type: 'RuntimeDefault' },
    },
  };
}

/** Knative's CRD takes an integer or a string, so `cpu: 0.5` would be refused. */
const asText = (quantities?: Quantities): Quantities | undefined =>
  quantities && Object.fromEntries(Object.entries(quantities).map(([name, value]) => [name, String(value)]));

function envValue(value: string | SecretValue): object {
  // The kubelet expands $(NAME), and reads $$ as $.
  if (typeof value === 'string') return { value: value.split('$').join('$$') };
  const { secret: name, key, optional } = value;
  return { valueFrom: { secretKeyRef: { name, key, ...(optional && { optional }) } } };
}
