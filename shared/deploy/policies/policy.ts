// Rules that the API server enforces by itself, whoever writes and whether or not a pod runs.
import { type KubeObject, sameKind, type TypeRef } from '../../kube/objects.ts';
import { POLICY, POLICY_BINDING } from '../installed-kinds.ts';

export const isPolicy = (type: TypeRef): boolean => sameKind(type, POLICY) || sameKind(type, POLICY_BINDING);

export interface Validation {
  apiGroups: string[];
  resources: string[];
  operations: string[];
  resourceNames?: string[];
}

/** With the server's defaults spelt out, since a GitOps tool would see them as a difference. */
export function boundPolicy(metadata: KubeObject['metadata'], rules: Validation[], checks: object): KubeObject[] {
  const resourceRules = rules.map((rule) => ({ ...rule, apiVersions: ['v1'], scope: '*' }));
  const matchConstraints = { matchPolicy: 'Equivalent', namespaceSelector: {}, objectSelector: {}, resourceRules };
  return [
    { ...POLICY, metadata, spec: { failurePolicy: 'Fail', matchConstraints, ...checks } },
    { ...POLICY_BINDING, metadata, spec: { policyName: metadata.name, validationActions: ['Deny'] } },
  ];
}
