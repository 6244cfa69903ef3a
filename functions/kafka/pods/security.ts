// Whom a pod runs as, and what that takes.
import type { PodSpec } from 'stillpoint';
import { IMAGE_UID } from '../model/observe.ts';
import type { KafkaCluster } from '../model/spec.ts';

export interface Mount {
  name: string;
  mountPath: string;
}

/** The image's user has a name, and only a number satisfies `runAsNonRoot`. */
export const podSecurity = (uid: number): PodSpec['securityContext'] => ({
  runAsNonRoot: true,
  runAsUser: uid,
  runAsGroup: uid,
  fsGroup: uid,
  fsGroupChangePolicy: 'OnRootMismatch',
  seccompProfile: { type: 'RuntimeDefault' },
});

export const CONTAINER_SECURITY = { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } };

/** The image writes to these as it starts, and they belong to its own user. */
const WRITTEN: Mount[] = [
  { name: 'written-config', mountPath: '/opt/kafka/config' },
  { name: 'written-logs', mountPath: '/opt/kafka/logs' },
];

/** Any other user gets empty volumes there. The image's own user and root keep what an image has put in them. */
export function foldersToCover(template: KafkaCluster['spec']['template'], uid: number): Mount[] {
  const { securityContext, containerSecurityContext, volumeMounts = [] } = template;
  const runsAs = containerSecurityContext?.runAsUser ?? (securityContext ? securityContext.runAsUser : uid);
  if (runsAs === IMAGE_UID || runsAs === 0) return [];
  return WRITTEN.filter((ours) => !volumeMounts.some(({ mountPath }) => mountPath === ours.mountPath));
}
