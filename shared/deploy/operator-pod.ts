// The pod of an operator, whichever workload runs it.
import { digest } from '../apply/digest.ts';
import type { Quantities, Settings } from '../definition/definition.ts';
import type { OperatorDefinition } from '../definition/operator.ts';
import type { JsonObject } from '../kube/json.ts';
import type { Installation } from './installation.ts';
import { callerVariables, type DeliveryOptions } from './triggers.ts';

/** Where an operator runs. On `kubernetes` it watches for itself; on the others Knative sends it events. */
export type Target = 'knative' | 'kubernetes' | 'deno';

export interface RuntimeOptions extends DeliveryOptions {
  target?: Target;
}

export interface PodRelease {
  image: string;
  variables: Settings['env'];
}

export const SECURITY_CONTEXT = {
  runAsNonRoot: true,
  readOnlyRootFilesystem: true,
  allowPrivilegeEscalation: false,
  capabilities: { drop: ['ALL'] },
  seccompProfile: { type: 'RuntimeDefault' },
};

export const WEBHOOK_PORT_NAME = 'https';

const DEFAULT_RESOURCES = { requests: { cpu: '100m', memory: '128Mi' }, limits: { memory: '512Mi' } };

/** What the runtime must know of its installation, wherever it runs. */
export function runtimeVariables(
  operator: OperatorDefinition,
  installation: Installation,
  options: RuntimeOptions,
): Record<string, string> {
  const { namespace, watchNamespaces } = installation;
  return {
    ...(options.target === 'kubernetes' && { STILLPOINT_TARGET: options.target }),
    STILLPOINT_NAMESPACE: namespace,
    ...(watchNamespaces && { STILLPOINT_WATCH_NAMESPACES: watchNamespaces.join(',') }),
    ...(!options.url && operator.functions.some(({ admit }) => admit) && { STILLPOINT_ADMISSION: 'webhook' }),
    ...(options.retryAfter && { STILLPOINT_RETRY_AFTER: 'true' }),
    ...((options.oidc || options.url) && callerVariables(operator, installation)),
  };
}

export function releaseOf(
  { name, settings }: OperatorDefinition,
  image: string,
  variables: Record<string, string>,
): PodRelease {
  // A digest, so that going back to earlier manifests gives the earlier one.
  const id = digest([image, settings, variables]);
  return { image, variables: { ...variables, STILLPOINT_ACCOUNT: name, STILLPOINT_RELEASE: id } };
}

/** @param port Left out on Knative, which chooses it. */
export function podOf(
  { name, settings }: OperatorDefinition,
  { image, variables }: PodRelease,
  port?: number,
  scheme?: 'HTTPS',
): JsonObject {
  const { env, secrets, imagePullSecrets, nodeSelector, tolerations, affinity, volumes, volumeMounts } = settings;
  const { requests, limits } = settings.resources ?? DEFAULT_RESOURCES;
  // By name, the port can be one of a chart's values.
  const probed = scheme ? { port: WEBHOOK_PORT_NAME, scheme } : port && { port };
  const container = withoutEmpty({
    name: 'function',
    image,
    ports: port && [{ name: scheme ? WEBHOOK_PORT_NAME : 'http', containerPort: port, protocol: 'TCP' }],
    env: Object.entries({ ...env, ...variables, ...(port && { PORT: String(port) }) }).map(([variable, value]) => ({
      name: variable,
      ...envValue(value),
    })),
    envFrom: secrets.map((secret) => ({ secretRef: { name: secret } })),
    resources: { requests: asText(requests), limits: asText(limits) },
    volumeMounts,
    readinessProbe: {
      httpGet: { path: '/health/readiness', ...probed },
      // Until a new replica is Ready, the others do its share as well. Knative has a quicker probe of its own.
      ...(port && { periodSeconds: 2, timeoutSeconds: 5 }),
    },
    livenessProbe: { httpGet: { path: '/health/liveness', ...probed }, timeoutSeconds: 5 },
    // The webhooks' pod listens only once it has a certificate, and liveness must not count that time.
    startupProbe: scheme && {
      httpGet: { path: '/health/liveness', ...probed },
      periodSeconds: 1,
      failureThreshold: 600,
    },
    securityContext: SECURITY_CONTEXT,
  });
  return withoutEmpty({
    serviceAccountName: name,
    imagePullSecrets: imagePullSecrets.map((secret) => ({ name: secret })),
    nodeSelector,
    tolerations,
    affinity,
    volumes,
    containers: [container],
  });
}

/** Knative refuses some fields even when they are empty. */
export const withoutEmpty = (fields: Record<string, object | string | number | undefined>): JsonObject =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => Object.keys(value ?? {}).length > 0));

/** Knative's CRD takes an integer or a string, so `cpu: 0.5` would be refused. */
const asText = (quantities?: Quantities): Quantities | undefined =>
  quantities && Object.fromEntries(Object.entries(quantities).map(([name, value]) => [name, String(value)]));

export function envValue(value: Settings['env'][string]): object {
  // The kubelet expands $(NAME), and reads $$ as $.
  if (typeof value === 'string') return { value: value.split('$').join('$$') };
  // With the default spelt out, since a GitOps tool would see it as a difference.
  if ('fieldRef' in value) return { valueFrom: { fieldRef: { apiVersion: 'v1', fieldPath: value.fieldRef } } };
  const { secret: name, key, optional } = value;
  return { valueFrom: { secretKeyRef: { name, key, ...(optional && { optional }) } } };
}
