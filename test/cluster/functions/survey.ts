import { defineFunction } from 'stillpoint';
import * as z from 'zod';

/** Counts its namespace's pods in a ConfigMap. Knative's source would look for "surveies". */
export default defineFunction({
  name: 'survey',
  resource: { group: 'story.stillpoint.dev', version: 'v1', kind: 'Survey', plural: 'surveys', spec: z.object({}) },
  owns: [{ apiVersion: 'v1', kind: 'ConfigMap' }],
  reads: [{ apiVersion: 'v1', kind: 'Pod' }],
  async reconcile({ parent, list }) {
    const data = { text: `${(await list('Pod')).length} pods` };
    return { children: [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: parent.metadata.name }, data }] };
  },
});
