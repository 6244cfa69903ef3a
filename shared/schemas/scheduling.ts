import * as z from 'zod';
import { int, labelSelector, optional, requirement, string, strings } from './common.ts';

const nodeRequirements = z.array(requirement('In', 'NotIn', 'Exists', 'DoesNotExist', 'Gt', 'Lt'));
const nodeTerm = optional({ matchExpressions: nodeRequirements, matchFields: nodeRequirements });

const podTerm = optional({
  labelSelector,
  matchLabelKeys: strings,
  mismatchLabelKeys: strings,
  namespaceSelector: labelSelector,
  namespaces: strings,
}).extend({ topologyKey: string });

const podAffinity = optional({
  requiredDuringSchedulingIgnoredDuringExecution: z.array(podTerm),
  preferredDuringSchedulingIgnoredDuringExecution: z.array(z.object({ weight: int, podAffinityTerm: podTerm })),
});

export const affinity = optional({
  nodeAffinity: optional({
    requiredDuringSchedulingIgnoredDuringExecution: z.object({ nodeSelectorTerms: z.array(nodeTerm) }),
    preferredDuringSchedulingIgnoredDuringExecution: z.array(z.object({ weight: int, preference: nodeTerm })),
  }),
  podAffinity,
  podAntiAffinity: podAffinity,
});

export const toleration = optional({
  key: string,
  operator: string,
  value: string,
  effect: string,
  tolerationSeconds: int,
});

export const topologySpreadConstraint = optional({
  labelSelector,
  matchLabelKeys: strings,
  minDomains: int,
  nodeAffinityPolicy: string,
  nodeTaintsPolicy: string,
}).extend({ maxSkew: int, topologyKey: string, whenUnsatisfiable: z.enum(['DoNotSchedule', 'ScheduleAnyway']) });
