import http from 'node:http';
import https from 'node:https';
import { connect } from 'node:net';

/** Runs a probe or a lifecycle hook. One that is neither HTTP nor TCP passes. */
export function passes({ httpGet, tcpSocket }, container, host: string, timeoutSeconds: number): Promise<boolean> {
  const wanted = (httpGet ?? tcpSocket)?.port;
  if (!wanted) return Promise.resolve(true);
  const port = container.ports?.find(({ name }) => name === wanted)?.containerPort ?? Number(wanted);
  const signal = AbortSignal.timeout(timeoutSeconds * 1000);
  return new Promise((resolve) => {
    if (tcpSocket) {
      const socket = connect({ host, port, signal }, () => resolve(!!socket.end()));
      return void socket.on('error', () => resolve(false));
    }
    // Knative knows the kubelet by its user agent.
    const headers = { 'user-agent': 'kube-probe/1.34' };
    for (const { name, value } of httpGet.httpHeaders ?? []) headers[name] = value;
    const path = httpGet.path.replace(/^\/?/, '/');
    const options = { host, port, path, headers, signal, agent: false, rejectUnauthorized: false };
    (httpGet.scheme === 'HTTPS' ? https : http)
      .get(options, (response) => resolve(response.resume().statusCode < 400))
      .on('error', () => resolve(false));
  });
}
