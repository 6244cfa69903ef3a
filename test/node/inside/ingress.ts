// In place of Kourier: serves Knative's Ingresses on the node's address. All of a host's traffic goes to one Revision.
import { createServer, request } from 'node:http';
import type { KubeClient } from '../../../shared/kube/client.ts';
import { refOf } from '../../../shared/kube/objects.ts';
import { NODE_IP } from '../layout.ts';
import { mirror } from './mirror.ts';

const INGRESS = { apiVersion: 'networking.internal.knative.dev/v1alpha1', kind: 'Ingress' };
// CoreDNS answers a name of this form with the address in it.
const BALANCER = { ingress: [{ domainInternal: `${NODE_IP.replaceAll('.', '-')}.default.pod.cluster.local` }] };
const CONDITIONS = ['LoadBalancerReady', 'NetworkConfigured', 'Ready'];

export function serveIngress(client: KubeClient): void {
  const services = mirror(client, { apiVersion: 'v1', kind: 'Service' });
  const ingresses = mirror(client, INGRESS, async (ingress, isGone) => {
    const observedGeneration = ingress.metadata.generation;
    if (isGone || ingress.status?.observedGeneration === observedGeneration) return;
    const lastTransitionTime = new Date().toISOString();
    const conditions = CONDITIONS.map((type) => ({ type, status: 'True', lastTransitionTime }));
    const status = { observedGeneration, conditions, privateLoadBalancer: BALANCER, publicLoadBalancer: BALANCER };
    await client.patch(refOf(ingress), { status }, { subresource: 'status' });
  });

  createServer({ keepAliveTimeout: 0 }, (incoming, response) => {
    const host = incoming.headers.host?.split(':')[0];
    const rule = [...ingresses.values()].flatMap(({ spec }) => spec.rules).find(({ hosts }) => hosts.includes(host));
    if (!rule) return void response.writeHead(404).end();
    const [route] = rule.http.paths;
    const split = route.splits.find(({ percent }) => percent > 0);
    const service = services.get(`${split.serviceNamespace}/${split.serviceName}`);
    if (!service) return void response.writeHead(503).end();

    const endpoint = { host: service.spec.clusterIP, port: split.servicePort };
    const headers = { ...incoming.headers, ...route.appendHeaders, ...split.appendHeaders };
    const outgoing = request({ ...endpoint, method: incoming.method, path: incoming.url, headers, timeout: 0 });
    outgoing.on('response', (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers)));
    outgoing.on('error', () => (response.headersSent ? response.destroy() : response.writeHead(503).end()));
    response.on('close', () => response.writableFinished || outgoing.destroy());
    incoming.pipe(outgoing);
  }).listen(80, NODE_IP);
}
