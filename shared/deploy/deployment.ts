// An operator as a plain Deployment, which needs no Knative.
import type { OperatorDefinition } from '../definition/operator.ts';
import type { Labels } from '../kube/labels.ts';
import type { KubeObject } from '../kube/objects.ts';
import { headOf, type Installation } from './installation.ts';
import { DEPLOYMENT } from './installed-kinds.ts';
import { type PodRelease, podOf } from './operator-pod.ts';

export const PORT = 8080;
const STOPPING_S = 10;

/**
 * A selector can never be changed. It is not `app.kubernetes.io/name`, by which a Service of an operator named
 * `postgres` might select its databases, and so this pod too.
 */
export const podLabelsOf = (operatorName: string): Labels => ({ 'stillpoint.dev/operator': operatorName });

export function deploymentOf(
  operator: OperatorDefinition,
  release: PodRelease,
  installation: Installation,
): KubeObject {
  const { name, settings } = operator;
  // It names the pod's ReplicaSet, as K_REVISION does the Revision on Knative.
  const hash = { fieldRef: "metadata.labels['pod-template-hash']" };
  const variables = {
    ...release.variables,
    STILLPOINT_TEMPLATE_HASH: hash,
    STILLPOINT_POD: { fieldRef: 'metadata.name' },
  };
  const pod = {
    // A running reconcile gets to finish.
    terminationGracePeriodSeconds: Math.ceil(settings.timeoutMs / 1000) + STOPPING_S,
    enableServiceLinks: false,
    ...podOf(operator, { ...release, variables }, PORT),
  };
  return {
    ...headOf(DEPLOYMENT, name, installation, name),
    spec: {
      replicas: Math.max(1, settings.minScale),
      selector: { matchLabels: podLabelsOf(name) },
      template: { metadata: { labels: podLabelsOf(name) }, spec: pod },
    },
  };
}
