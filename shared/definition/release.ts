import type { TypeRef } from '../kube/objects.ts';

/** What runs an operator on each target. */
export const WORKLOADS = {
  kubernetes: { apiVersion: 'apps/v1', kind: 'Deployment' },
  knative: { apiVersion: 'serving.knative.dev/v1', kind: 'Service' },
} satisfies Record<string, TypeRef>;

/** What a process was deployed as. */
export interface Release {
  /** The same in all the pods of one ReplicaSet or Revision, and in no other. */
  id: string;
  /** `STILLPOINT_RELEASE`: a digest of the image and settings that the manifests were generated for. */
  digest: string;
  /** The workload, and the name that it shares with its ServiceAccount. */
  workload: TypeRef & { name: string };
  /** The name of the pod's ReplicaSet or Revision. Unlike the digest, it follows any later edit of the workload. */
  revision?: string;
}
