import type { Parent } from 'stillpoint';
import { quantity } from 'stillpoint/schemas';
import * as z from 'zod';

const immutable = { rules: [{ rule: 'self == oldSelf', message: 'cannot be changed' }] };

export const declaration = {
  resource: {
    group: 'database.stillpoint.dev',
    version: 'v1alpha1',
    kind: 'Database',
    nameSchema: z
      .string()
      .max(55)
      .regex(/^[a-z][a-z0-9-]*$/),
    spec: z.object({
      image: z.string().describe('A server that speaks the protocol of the members.'),
      // Another number has another majority, which need not overlap the one that holds the last write.
      members: z.int().min(3).max(9).default(3).meta(immutable).describe('How many copies there are.'),
      port: z.int().min(1).max(65535).default(7000).meta(immutable).describe('Where each member listens.'),
      storage: quantity
        .refine((size) => Number.parseFloat(String(size)) > 0, 'must be above zero')
        .default('1Gi')
        .describe('The size of each claim.'),
    }),
    status: z.object({
      primary: z.string().optional().describe('The member that was last elected.'),
      waitingFor: z.array(z.string()).describe('The members that are not ready, or not in step with a primary.'),
      mayRestart: z.string().optional().describe('The uid of the one Pod that can be spared for an update.'),
    }),
    columns: [{ name: 'Primary', jsonPath: '.status.primary' }],
  },
  owns: [
    { apiVersion: 'v1', kind: 'Pod' },
    { apiVersion: 'v1', kind: 'PersistentVolumeClaim' },
    { apiVersion: 'v1', kind: 'Service' },
    { apiVersion: 'v1', kind: 'Secret' },
  ],
} as const;

export type Database = Parent<typeof declaration.resource>;
