// Our own watcher, as the pod of a ContainerSource.
import type { OperatorDefinition } from '../definition/operator.ts';
import {
  ALL_NAMESPACES,
  FUNCTIONS_VARIABLE,
  NAMESPACES_VARIABLE,
  type WatchedFunction,
  watchedFunctionOf,
} from '../hosts/watcher/watched-function.ts';
import { canonicalJson, type JsonObject } from '../kube/json.ts';
import type { KubeObject } from '../kube/objects.ts';
import { commandOf, WATCHER } from './command.ts';
import { PORT } from './deployment.ts';
import { headOf, type Installation } from './installation.ts';
import { CLUSTER_IP_SERVICE } from './installed-kinds.ts';
import { envValue, SECURITY_CONTEXT, withoutEmpty } from './operator-pod.ts';
import { watcherOf } from './sources.ts';
import { needsWatcher, type Source } from './watches.ts';

export interface WatcherNeeds {
  outlines: WatchedFunction[];
  /** Any operator's image holds the watcher. */
  image: string;
  /** The fields of a pod that it takes to pull and place that image. */
  placement: JsonObject;
}

export function watcherNeedsOf(
  { name: operator, functions, settings }: OperatorDefinition,
  image: string,
  source?: Source,
): WatcherNeeds | undefined {
  const outlines = functions
    .flatMap((fn) => watchedFunctionOf(fn, (kind) => needsWatcher(kind, source)) ?? [])
    .map((outline) => (source === 'builtin' ? { ...outline, operator } : outline));
  const { nodeSelector, tolerations, affinity } = settings;
  const imagePullSecrets = settings.imagePullSecrets.map((name) => ({ name }));
  const placement = withoutEmpty({ imagePullSecrets, nodeSelector, tolerations, affinity });
  return outlines.length > 0 ? { outlines, image, placement } : undefined;
}

/** With Kubernetes' defaults spelt out, or Knative would take its Deployment to differ each time that it looks. */
const probe = (path: string, periodSeconds: number): object => ({
  httpGet: { path, port: PORT },
  periodSeconds,
  timeoutSeconds: 5,
  successThreshold: 1,
  failureThreshold: 3,
});

/** Through it the watcher gets the pings of the sweeps' schedules. Knative gives its pods that label. */
export const watcherService = (installation: Installation): KubeObject => ({
  ...headOf(CLUSTER_IP_SERVICE, watcherOf(installation), installation),
  spec: {
    selector: { 'sources.knative.dev/containerSource': watcherOf(installation) },
    ports: [{ name: 'http', port: 80, targetPort: PORT, protocol: 'TCP' }],
  },
});

export function watcherTemplate(
  { outlines, image, placement }: WatcherNeeds,
  account: string,
  { watchNamespaces }: Installation,
): object {
  const container = {
    name: 'watcher',
    image,
    args: commandOf(WATCHER),
    env: [
      { name: FUNCTIONS_VARIABLE, ...envValue(canonicalJson(outlines)) },
      { name: NAMESPACES_VARIABLE, value: watchNamespaces?.join(',') ?? ALL_NAMESPACES },
    ],
    resources: { requests: { cpu: '20m', memory: '64Mi' }, limits: { memory: '512Mi' } },
    readinessProbe: probe('/health/readiness', 2),
    livenessProbe: probe('/health/liveness', 10),
    securityContext: SECURITY_CONTEXT,
  };
  return {
    // These become the Deployment's selector, so they can never change.
    metadata: { labels: { 'bindings.knative.dev/include': 'true' } },
    spec: { serviceAccountName: account, enableServiceLinks: false, ...placement, containers: [container] },
  };
}
