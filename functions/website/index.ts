import { defineFunction } from 'stillpoint';
import * as z from 'zod';

export default defineFunction({
  name: 'website',
  resource: {
    group: 'website.stillpoint.dev',
    version: 'v1alpha1',
    kind: 'Website',
    spec: z.object({
      html: z.string().describe('The page to serve.'),
      replicas: z.int32().min(0).default(1).describe('How many pods serve it.'),
      host: z.string().optional().describe('If set, an Ingress publishes the page under this name.'),
    }),
    status: z.object({ url: z.string().describe('Where the page is served.') }),
    columns: [{ name: 'URL', jsonPath: '.status.url' }],
  },
  owns: [
    { apiVersion: 'v1', kind: 'ConfigMap' },
    { apiVersion: 'apps/v1', kind: 'Deployment' },
    { apiVersion: 'v1', kind: 'Service' },
    { apiVersion: 'networking.k8s.io/v1', kind: 'Ingress' },
  ],
  reconcile: ({ parent }) => {
    const { name, namespace } = parent.metadata;
    const { html, replicas, host } = parent.spec;
    const labels = { website: name };
    const metadata = { name, labels };
    const nginx = {
      name: 'nginx',
      image: 'nginxinc/nginx-unprivileged:1.28-alpine',
      readinessProbe: { httpGet: { port: 8080 } },
      volumeMounts: [{ name: 'page', mountPath: '/usr/share/nginx/html' }],
    };
    const template = {
      metadata: { labels },
      spec: { containers: [nginx], volumes: [{ name: 'page', configMap: { name } }] },
    };
    const service = { selector: labels, ports: [{ port: 80, targetPort: 8080 }] };
    const paths = [{ path: '/', pathType: 'Prefix', backend: { service: { name, port: { number: 80 } } } }];
    const rules = [{ host, http: { paths } }];
    return {
      children: [
        { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { 'index.html': html } },
        {
          apiVersion: 'apps/v1',
          kind: 'Deployment',
          metadata,
          spec: { replicas, selector: { matchLabels: labels }, template },
          // Without it, a Website would be Ready while its pods still serve the old page.
          stillpoint: { rollOnChange: true },
        },
        { apiVersion: 'v1', kind: 'Service', metadata, spec: service },
        !!host && { apiVersion: 'networking.k8s.io/v1', kind: 'Ingress', metadata, spec: { rules } },
      ],
      status: { url: `http://${host || `${name}.${namespace}.svc`}` },
    };
  },
});
