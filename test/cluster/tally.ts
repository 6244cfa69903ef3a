// A pod that notes when it is called. Its figures come through the API server, so a test needs no route to it.
import type { KubeClient } from '../../shared/kube/client.ts';
import { untilAccepted } from '../support/until.ts';

const SERVER = `
const calls = {};
process.on('SIGTERM', () => process.exit());
http.createServer(({ method, url }, response) => {
  if (method === 'POST') (calls[url.slice(1)] ??= []).push(Date.now() / 1000);
  response.end(method === 'POST' ? '' : JSON.stringify(calls));
}).listen(8080);`;

/** Returns a function that gives the times of the calls, in seconds, by the name that they posted to. */
export async function startTally(client: KubeClient, namespace: string, nodeImage: string) {
  const labels = { app: 'tally' };
  const metadata = { name: 'tally', namespace, labels };
  const containers = [
    { name: 'tally', image: nodeImage, args: ['-e', SERVER], readinessProbe: { tcpSocket: { port: 8080 } } },
  ];
  await client.apply({
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata,
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers } } },
  });
  const spec = { selector: labels, ports: [{ port: 80, targetPort: 8080 }] };
  await client.apply({ apiVersion: 'v1', kind: 'Service', metadata, spec });
  const path = `/api/v1/namespaces/${namespace}/services/tally/proxy/`;
  const calls = () => client.request({ method: 'GET', path }) as Promise<Record<string, number[]>>;
  await untilAccepted(calls, 'the tally');
  return calls;
}
