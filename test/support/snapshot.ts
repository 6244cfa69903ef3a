// Takes a cluster back in time through etcd. The API server would want finalizers run and namespaces emptied, kind by kind.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { json } from 'node:stream/consumers';
import { etcdSocketIn } from '../../shared/local/cluster/control-plane.ts';
import type { EmbeddedCluster } from '../../shared/local/cluster/embedded-cluster.ts';
import { untilAccepted } from './until.ts';

const EVERYTHING = { key: btoa('/registry/'), range_end: btoa('/registry0') };
/** The most that etcd takes in one transaction. */
const BATCH = 128;

/** Returns a function that puts every object back as it is now, and removes all others. */
export async function takeSnapshot(cluster: EmbeddedCluster) {
  const groups = await servedGroups(cluster);
  const { kvs: saved } = await askEtcd(cluster, 'range', EVERYTHING);
  return async function restore() {
    const { kvs: current } = await askEtcd(cluster, 'range', { ...EVERYTHING, keys_only: true });
    const revisions = new Map(current.map(({ key, mod_revision }) => [key, mod_revision]));
    const kept = new Set(saved.map(({ key }) => key));
    const operations = [
      ...current.filter(({ key }) => !kept.has(key)).map(({ key }) => ({ request_delete_range: { key } })),
      ...saved
        .filter(({ key, mod_revision }) => revisions.get(key) !== mod_revision)
        .map(({ key, value }) => ({ request_put: { key, value } })),
    ];
    await transact(cluster, operations);
    const advice = 'the API server to forget its CRDs. A file that stops it needs `useCluster({ own: true })`';
    await untilAccepted(async () => (await servedGroups(cluster)) === groups, advice, 30_000);
  };
}

/** Stores objects under their keys in etcd, as they are. The API server would give them new uids and managed fields. */
export function storeVerbatim(cluster: EmbeddedCluster, objects: Record<string, object>) {
  const puts = Object.entries(objects).map(([key, object]) => ({
    request_put: { key: btoa(key), value: Buffer.from(JSON.stringify(object)).toString('base64') },
  }));
  return transact(cluster, puts);
}

async function transact(cluster: EmbeddedCluster, operations: object[]) {
  for (let start = 0; start < operations.length; start += BATCH) {
    await askEtcd(cluster, 'txn', { success: operations.slice(start, start + BATCH) });
  }
}

const askEtcd = ({ folder }: EmbeddedCluster, method: string, body: object) =>
  answerTo(
    http
      .request({ socketPath: etcdSocketIn(folder), method: 'POST', path: `/v3/kv/${method}` })
      .end(JSON.stringify(body)),
  );

async function servedGroups({ access: { server, caFile, token } }: EmbeddedCluster) {
  const options = { ca: readFileSync(caFile), headers: { authorization: `Bearer ${token}` } };
  const { groups } = await answerTo(https.get(`${server}/apis`, options));
  return String(groups.map(({ name }) => name).sort());
}

async function answerTo(request: http.ClientRequest) {
  const [response] = await once(request, 'response');
  const body = await json(response);
  if (response.statusCode !== 200) throw new Error(`${request.path} answered ${JSON.stringify(body)}`);
  return body;
}
