import { defineFunction, PermanentError } from 'stillpoint';
import { z } from 'zod';

const mount = z.object({ name: z.string(), path: z.string() });

/** v1 renamed `gigabytes`, dropped `legacy`, and added `zone`, `tier` and `readOnly`. */
export default defineFunction({
  name: 'disk',
  resource: {
    group: 'hooks.example.com',
    version: 'v1',
    kind: 'Disk',
    spec: z.object({
      size: z.int().refine((size) => size !== 13, 'is unlucky'),
      zone: z.string().optional(),
      tier: z.enum(['slow', 'fast']).default('slow'),
      mounts: z.array(mount.extend({ readOnly: z.boolean().optional() })).optional(),
    }),
    status: z.object({ size: z.int() }),
    columns: [{ name: 'Size', jsonPath: '.spec.size' }],
    scale: { specReplicasPath: '.spec.size', statusReplicasPath: '.status.size' },
    versions: {
      v1alpha1: {
        spec: z.object({
          gigabytes: z.string().refine((text) => /^\d+G$/.test(text), 'must be like 10G'),
          legacy: z.boolean().optional(),
          notes: z.string().optional(),
          mounts: z.array(mount).optional(),
        }),
        up: ({ gigabytes, mounts }) => ({ size: Number(gigabytes.replace('G', '')) || 0, mounts }),
        down: ({ size, mounts }) => ({ gigabytes: `${size}G`, mounts }),
        status: {
          schema: z.object({ used: z.int() }),
          up: ({ used }) => ({ size: used }),
          down: ({ size }) => ({ used: size }),
        },
      },
    },
  },
  owns: [{ apiVersion: 'v1', kind: 'ConfigMap' }],
  admit({ parent, old }) {
    if (old && parent.spec.size < old.spec.size) throw new PermanentError('spec.size cannot shrink.');
    if (parent.metadata.labels?.team === 'none') throw new PermanentError('metadata.labels.team names no team.');
    return { spec: { zone: 'a', ...parent.spec }, warnings: parent.spec.size > 100 ? ['That is large.'] : [] };
  },
  reconcile: ({ parent: { metadata, spec } }) => ({
    children: [
      { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: metadata.name }, data: { size: `${spec.size}` } },
    ],
    status: { size: spec.size },
  }),
});
