// In place of kube-proxy: a TCP proxy on each ClusterIP and port.
import { connect, createServer, type Server } from 'node:net';
import type { KubeClient } from '../../../shared/kube/client.ts';
import { mirror } from './mirror.ts';
import { API_SERVER_IP } from './network.ts';

type Endpoint = { host: string; port: number };
export type Services = ReturnType<typeof proxyServices>;

export function proxyServices(client: KubeClient, apiServer: URL) {
  const listeners = new Map<string, Server>();
  const slices = mirror(client, { apiVersion: 'discovery.k8s.io/v1', kind: 'EndpointSlice' });
  const services = mirror(client, { apiVersion: 'v1', kind: 'Service' }, ({ metadata, spec }, isGone) => {
    if (!spec.clusterIP || ['None', API_SERVER_IP].includes(spec.clusterIP)) return;
    for (const { port } of spec.ports) {
      const key = `${spec.clusterIP}:${port}`;
      const choose = () => endpointOf(metadata.namespace, metadata.name, port);
      if (isGone) {
        listeners.get(key)?.close();
        listeners.delete(key);
      } else if (!listeners.has(key)) listeners.set(key, proxy(choose).listen(port, spec.clusterIP));
    }
  });
  // The embedded API server is on loopback, and so publishes no endpoints.
  proxy(() => ({ host: apiServer.hostname, port: Number(apiServer.port) })).listen(443, API_SERVER_IP);

  const get = (namespace: string, name: string) => services.get(`${namespace}/${name}`);

  /** One of the ready ones, by chance. */
  function endpointOf(namespace: string, name: string, servicePort: number): Endpoint | undefined {
    const portName = get(namespace, name)?.spec.ports.find(({ port }) => port === servicePort)?.name ?? '';
    const ready = [...slices.values()]
      .filter(({ metadata }) => metadata.namespace === namespace)
      .filter(({ metadata }) => metadata.labels?.['kubernetes.io/service-name'] === name)
      .flatMap(({ ports, endpoints }) => {
        const port = ports?.find((each) => each.name === portName)?.port;
        const usable = (endpoints ?? []).filter(({ conditions }) => port && conditions.ready);
        return usable.map(({ addresses }) => ({ host: addresses[0], port }));
      });
    return ready[Math.floor(Math.random() * ready.length)];
  }

  return { get, endpointOf };
}

const proxy = (choose: () => Endpoint | undefined): Server =>
  createServer({ noDelay: true }, (caller) => {
    const endpoint = choose();
    if (!endpoint) return void caller.resetAndDestroy();
    const backend = connect({ ...endpoint, noDelay: true });
    caller.on('error', () => backend.destroy()).pipe(backend);
    backend.on('error', () => caller.destroy()).pipe(caller);
  });
