// zod schemas for the parts of Kubernetes 1.34 that a spec often embeds. Nothing else in Stillpoint imports them.
export { labelSelector, quantity, resources } from './common.ts';
export { container, envVar, securityContext, volumeMount } from './container.ts';
export { jobTemplate } from './job.ts';
export { podSecurityContext, podTemplate } from './pod.ts';
export { affinity, toleration, topologySpreadConstraint } from './scheduling.ts';
export { volume } from './volume.ts';
