import * as z from 'zod';
import type { PodSpec } from '../definition/types/kinds.ts';
import {
  boolean,
  int,
  localReference,
  type ObjectOf,
  optional,
  quantities,
  resources,
  string,
  stringMap,
  strings,
  templateMetadata,
} from './common.ts';
import { container, restartPolicy, security } from './container.ts';
import { affinity, toleration, topologySpreadConstraint } from './scheduling.ts';
import { volume } from './volume.ts';

const named = z.object({ name: string });

export const podSecurityContext = optional({
  ...security,
  fsGroup: int,
  fsGroupChangePolicy: string,
  seLinuxChangePolicy: string,
  supplementalGroups: z.array(int),
  supplementalGroupsPolicy: string,
  sysctls: z.array(z.object({ name: string, value: string })),
});

/** A template cannot have ephemeral containers. */
const podSpec: ObjectOf<Omit<PodSpec, 'ephemeralContainers'>> = optional({
  initContainers: z.array(container),
  volumes: z.array(volume),
  imagePullSecrets: z.array(localReference),
  restartPolicy,
  activeDeadlineSeconds: int,
  terminationGracePeriodSeconds: int,
  readinessGates: z.array(z.object({ conditionType: string })),
  os: named,
  runtimeClassName: string,
  resources,
  overhead: quantities,
  resourceClaims: z.array(
    optional({ resourceClaimName: string, resourceClaimTemplateName: string }).extend({ name: string }),
  ),

  affinity,
  tolerations: z.array(toleration),
  topologySpreadConstraints: z.array(topologySpreadConstraint),
  nodeName: string,
  nodeSelector: stringMap,
  preemptionPolicy: string,
  priority: int,
  priorityClassName: string,
  schedulerName: string,
  schedulingGates: z.array(named),

  serviceAccount: string,
  serviceAccountName: string,
  automountServiceAccountToken: boolean,
  securityContext: podSecurityContext,
  hostIPC: boolean,
  hostNetwork: boolean,
  hostPID: boolean,
  hostUsers: boolean,
  shareProcessNamespace: boolean,

  dnsPolicy: string,
  dnsConfig: optional({
    nameservers: strings,
    searches: strings,
    options: z.array(optional({ name: string, value: string })),
  }),
  enableServiceLinks: boolean,
  hostAliases: z.array(optional({ hostnames: strings }).extend({ ip: string })),
  hostname: string,
  hostnameOverride: string,
  setHostnameAsFQDN: boolean,
  subdomain: string,
}).extend({ containers: z.array(container).min(1) });

/** What a Deployment has as `spec.template`. */
export const podTemplate = optional({ metadata: templateMetadata }).extend({ spec: podSpec });
