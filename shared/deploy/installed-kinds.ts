// The kinds that an installation is made of.

import { CRD } from '../definition/crd.ts';
import { WORKLOADS } from '../definition/release.ts';
import type { TypeRef } from '../kube/objects.ts';
import { MUTATING, VALIDATING } from '../webhooks/configuration.ts';

export { CRD };

const RBAC = 'rbac.authorization.k8s.io/v1';

export const NAMESPACE: TypeRef = { apiVersion: 'v1', kind: 'Namespace' };
export const ACCOUNT: TypeRef = { apiVersion: 'v1', kind: 'ServiceAccount' };
export const SECRET: TypeRef = { apiVersion: 'v1', kind: 'Secret' };
export const CONFIG_MAP: TypeRef = { apiVersion: 'v1', kind: 'ConfigMap' };
export const CLUSTER_ROLE: TypeRef = { apiVersion: RBAC, kind: 'ClusterRole' };
export const CLUSTER_ROLE_BINDING: TypeRef = { apiVersion: RBAC, kind: 'ClusterRoleBinding' };
export const ROLE: TypeRef = { apiVersion: RBAC, kind: 'Role' };
export const ROLE_BINDING: TypeRef = { apiVersion: RBAC, kind: 'RoleBinding' };
export const DEPLOYMENT: TypeRef = WORKLOADS.kubernetes;
export const CLUSTER_IP_SERVICE: TypeRef = { apiVersion: 'v1', kind: 'Service' };
export const DISRUPTION_BUDGET: TypeRef = { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget' };
/** Both are served from Kubernetes 1.30 on. */
export const POLICY: TypeRef = { ...VALIDATING, kind: 'ValidatingAdmissionPolicy' };
export const POLICY_BINDING: TypeRef = { ...VALIDATING, kind: 'ValidatingAdmissionPolicyBinding' };
export const BROKER: TypeRef = { apiVersion: 'eventing.knative.dev/v1', kind: 'Broker' };
export const SINK_BINDING: TypeRef = { apiVersion: 'sources.knative.dev/v1', kind: 'SinkBinding' };
export const SERVICE: TypeRef = WORKLOADS.knative;
export const TRIGGER: TypeRef = { apiVersion: 'eventing.knative.dev/v1', kind: 'Trigger' };
export const API_SERVER_SOURCE: TypeRef = { apiVersion: 'sources.knative.dev/v1', kind: 'ApiServerSource' };
export const CONTAINER_SOURCE: TypeRef = { apiVersion: 'sources.knative.dev/v1', kind: 'ContainerSource' };
export const PING_SOURCE: TypeRef = { apiVersion: 'sources.knative.dev/v1', kind: 'PingSource' };

/**
 * Each comes after what it needs. Knative adds `K_SINK` as a Service is admitted, so a SinkBinding that came
 * later would cost a second revision.
 */
export const INSTALL_ORDER: readonly TypeRef[] = [
  NAMESPACE,
  CRD,
  POLICY,
  POLICY_BINDING,
  ACCOUNT,
  SECRET,
  CONFIG_MAP,
  CLUSTER_ROLE,
  CLUSTER_ROLE_BINDING,
  ROLE,
  ROLE_BINDING,
  CLUSTER_IP_SERVICE,
  DEPLOYMENT,
  DISRUPTION_BUDGET,
  MUTATING,
  VALIDATING,
  BROKER,
  SINK_BINDING,
  SERVICE,
  TRIGGER,
  API_SERVER_SOURCE,
  CONTAINER_SOURCE,
  PING_SOURCE,
];

export const isKnative = ({ apiVersion }: TypeRef): boolean => apiVersion.includes('.knative.dev/');
