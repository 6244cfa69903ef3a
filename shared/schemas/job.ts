import * as z from 'zod';
import { boolean, int, labelSelector, optional, string, templateMetadata } from './common.ts';
import { podTemplate } from './pod.ts';

const failureRule = optional({
  onExitCodes: optional({ containerName: string }).extend({ operator: z.enum(['In', 'NotIn']), values: z.array(int) }),
  // A Job may leave out the status, but the type of a child may not.
  onPodConditions: z.array(z.object({ type: string, status: string.default('True') })),
}).extend({ action: string });

const jobSpec = optional({
  parallelism: int,
  completions: int,
  completionMode: z.enum(['NonIndexed', 'Indexed']),
  activeDeadlineSeconds: int,
  ttlSecondsAfterFinished: int,
  suspend: boolean,
  backoffLimit: int,
  backoffLimitPerIndex: int,
  maxFailedIndexes: int,
  podFailurePolicy: z.object({ rules: z.array(failureRule) }),
  podReplacementPolicy: string,
  successPolicy: z.object({ rules: z.array(optional({ succeededCount: int, succeededIndexes: string })) }),
  selector: labelSelector,
  manualSelector: boolean,
  managedBy: string,
}).extend({ template: podTemplate });

/** What a CronJob has as `spec.jobTemplate`. */
export const jobTemplate = optional({ metadata: templateMetadata }).extend({ spec: jobSpec });
