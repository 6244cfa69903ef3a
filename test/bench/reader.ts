// The same function, with a lookup of one Secret for each parent.
import { defineFunction } from 'stillpoint';
import { childrenOf, owns, resource } from './site.ts';

export default defineFunction({
  name: 'site',
  resource,
  owns,
  reads: [{ apiVersion: 'v1', kind: 'Secret' }],
  async reconcile({ parent: { metadata, spec }, get }) {
    const hasKey = !!(await get('Secret', `${metadata.name}-key`));
    return { children: childrenOf(metadata.name, spec), status: { hasKey } };
  },
});
