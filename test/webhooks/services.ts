// No kube-proxy runs here, so the API server reaches webhooks through a proxy that stands for their Services.
import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { pipeline } from 'node:stream';
import { afterAll } from 'vitest';

export async function useServices(clientOf) {
  /** The ports of the pods that are ready, by the Service's address. */
  const endpoints = new Map<string, number[]>();
  const sockets = new Set<net.Socket>();
  /** Kubernetes 1.37 asks for the Service by its cluster IP, and earlier releases by its name. */
  async function byName(address: string) {
    const [host, port] = address.split(':');
    const services = net.isIP(host) ? await clientOf().list({ apiVersion: 'v1', kind: 'Service' }) : [];
    const { metadata } = services.find(({ spec }) => spec.clusterIP === host) ?? {};
    return metadata ? `${metadata.name}.${metadata.namespace}.svc:${port}` : address;
  }
  const proxy = http.createServer().on('connect', async ({ url }, socket) => {
    const port = endpoints.get(await byName(url).catch(() => url))?.at(-1);
    if (!port) return socket.destroy();
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    sockets.add(socket);
    pipeline(socket, net.connect(port, '127.0.0.1'), socket, () => sockets.delete(socket));
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  afterAll(() => proxy.close());
  return {
    endpoints,
    apiServerEnv: { HTTPS_PROXY: `http://127.0.0.1:${proxy.address().port}` },
    /** It also cuts the connections that the API server keeps. */
    reroute(address: string, ports: number[]) {
      endpoints.set(address, ports);
      for (const socket of sockets) socket.destroy();
    },
  };
}
