import { once } from 'node:events';
import http from 'node:http';
import net, { type AddressInfo } from 'node:net';
import { pipeline } from 'node:stream';
import { onTestFinished } from 'vitest';

/** A forward proxy, for the current test, that leads every CONNECT to one port on loopback. */
export async function startTunnel(port: string) {
  const requests: { target?: string; authorization?: string }[] = [];
  const server = http.createServer().on('connect', ({ url, headers }, socket) => {
    requests.push({ target: url, authorization: headers['proxy-authorization'] });
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(socket, net.connect(Number(port), '127.0.0.1'), socket, () => {});
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return { host: `127.0.0.1:${(server.address() as AddressInfo).port}`, requests };
}
