// The function under measure. controller-runtime/main.go does the same work.
import { defineFunction } from 'stillpoint';
import * as z from 'zod';

export function childrenOf(name: string, { html, pages = 0 }: { html: string; pages?: number }) {
  const labels = { app: name };
  const page = (name: string) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data: { html } });
  const web = { name: 'web', image: 'nginx:1.27', ports: [{ containerPort: 80 }] };
  const template = { metadata: { labels }, spec: { containers: [web] } };
  return [
    page(name),
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { name },
      spec: { clusterIP: 'None', selector: labels, ports: [{ port: 80 }] },
    },
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { name },
      spec: { replicas: 1, selector: { matchLabels: labels }, template },
    },
    ...Array.from({ length: pages }, (_, index) => page(`${name}-page-${index}`)),
  ];
}

export const resource = {
  group: 'bench.example.com',
  version: 'v1',
  kind: 'Site',
  spec: z.object({ html: z.string(), pages: z.int32().optional() }),
};

export const owns = [
  { apiVersion: 'v1', kind: 'ConfigMap' },
  { apiVersion: 'v1', kind: 'Service' },
  { apiVersion: 'apps/v1', kind: 'Deployment' },
];

export default defineFunction({
  name: 'site',
  resource,
  owns,
  reconcile: ({ parent }) => ({ children: childrenOf(parent.metadata.name, parent.spec) }),
});
