// The one API server of a run.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import https from 'node:https';
import { createInterface } from 'node:readline';
import { installCrd } from '../../shared/deploy/install-crd.ts';
import { inParallel } from '../../shared/kube/parallel.ts';
import { etcdSocketIn } from '../../shared/local/cluster/control-plane.ts';
import { EmbeddedCluster } from '../../shared/local/cluster/embedded-cluster.ts';
import { until } from '../support/until.ts';
import { send } from './http.ts';
import site from './site.ts';

export const WIDTH = 16;

export const PATHS = {
  Site: '/apis/bench.example.com/v1/namespaces/default/sites',
  ConfigMap: '/api/v1/namespaces/default/configmaps',
  Service: '/api/v1/namespaces/default/services',
  Deployment: '/apis/apps/v1/namespaces/default/deployments',
};
export const SECRETS = '/api/v1/namespaces/default/secrets';
const PODS = '/api/v1/namespaces/default/pods';
export type Kind = keyof typeof PATHS;

const ETCD_FOLDERS = [
  'bench.example.com/sites',
  'configmaps',
  'secrets',
  'services/specs',
  'deployments',
  'events',
  'pods',
];
// etcd times out on a deletion of 50,000 keys, so they go a part at a time.
const RANGE_ENDS = [...Array.from({ length: 45 }, (_, index) => `site-${10 + 2 * index}`), 'site.'];
const COUNTED = ['leases', 'pods', 'sites', 'configmaps', 'secrets', 'services', 'deployments', 'events'];

export type Requests = Awaited<ReturnType<Arena['requests']>>;

export class Arena {
  readonly embedded: EmbeddedCluster;
  /** Of the API server and etcd. */
  readonly pids: number[];
  readonly #options: https.RequestOptions;

  private constructor(embedded: EmbeddedCluster) {
    const { server, caFile, token } = embedded.access;
    const agent = new https.Agent({ keepAlive: true, ca: readFileSync(caFile) });
    const children = readFileSync(`/proc/self/task/${process.pid}/children`, 'utf8').trim().split(' ');
    this.embedded = embedded;
    this.pids = children
      .map(Number)
      .filter((pid) => /etcd|kube-apiserver/.test(readFileSync(`/proc/${pid}/comm`, 'utf8')));
    this.#options = {
      agent,
      host: '127.0.0.1',
      port: new URL(server).port,
      headers: { authorization: `Bearer ${token}` },
    };
  }

  static async start() {
    const embedded = await EmbeddedCluster.start({
      controllerManager: false,
      version: process.env.K8S_VERSION || undefined,
    });
    await installCrd(embedded.client, site);
    return new Arena(embedded);
  }

  call(method: string, path: string, body?: object, type = 'json') {
    const headers = { ...this.#options.headers, 'content-type': `application/${type}` };
    return send({ ...this.#options, method, path, headers }, JSON.stringify(body));
  }

  /** Returns them as JSON text. */
  createParents(count: number, pages?: number) {
    const { apiVersion, kind } = site.resource;
    const names = Array.from({ length: count }, (_, index) => `site-${index}`);
    const spec = { html: '<h1>Hello</h1>', pages };
    return inParallel(
      names,
      (name) => this.call('POST', PATHS.Site, { apiVersion, kind, metadata: { name }, spec }),
      WIDTH,
    );
  }

  createSecrets(count: number, suffix: string, value: string) {
    const names = Array.from({ length: count }, (_, index) => `site-${index}-${suffix}`);
    const create = async (name: string) =>
      void (await this.call('POST', SECRETS, { metadata: { name }, data: { value } }));
    return inParallel(names, create, WIDTH);
  }

  /** No kubelet runs them. They tell replicas of each other. */
  async createReadyPods(names: string[], labels: object) {
    await this.embedded.client.apply({
      apiVersion: 'v1',
      kind: 'ServiceAccount',
      metadata: { namespace: 'default', name: 'default' },
    });
    for (const name of names) {
      await this.call('POST', PODS, { metadata: { name, labels }, spec: { containers: [{ name, image: 'site' }] } });
      const status = { conditions: [{ type: 'Ready', status: 'True' }] };
      await this.call('PATCH', `${PODS}/${name}/status`, { status }, 'merge-patch+json');
    }
  }

  /** Passes on each change from now on, unparsed. Returns the way to stop. */
  async watch(kind: Kind, onChange: (type: string, json: string) => void) {
    const { metadata } = JSON.parse(await this.call('GET', `${PATHS[kind]}?limit=1`));
    const path = `${PATHS[kind]}?watch=true&resourceVersion=${metadata.resourceVersion}`;
    const [response] = await once(https.get({ ...this.#options, path }), 'response');
    const cutOff = () => {
      throw new Error(`The API server ended the watch of ${kind}, so events would be missing.`);
    };
    response.on('end', cutOff);
    createInterface({ input: response })
      .on('error', () => {})
      .on('line', (line) => {
        const [head, type] = /^\{"type":"(ADDED|MODIFIED|DELETED)","object":/.exec(line) ?? cutOff();
        onChange(type, line.slice(head.length, -1));
      });
    return () => void response.off('end', cutOff).destroy();
  }

  /** The API server's own count of requests for the kinds at work, and for discovery. Refused ones count too. */
  async requests() {
    const totals = { all: 0, writes: 0, events: 0 };
    for (const [, labels, value] of (await this.call('GET', '/metrics')).matchAll(
      /^apiserver_request_total\{(.*)\} (.*)$/gm,
    )) {
      const label = (name: string) => new RegExp(`\\b${name}="(.*?)"`).exec(labels)?.[1] ?? '';
      const isDiscovery =
        !label('resource') && !/^\/?(metrics|healthz|livez|readyz|openapi)/.test(label('subresource'));
      if (!isDiscovery && !COUNTED.includes(label('resource'))) continue;
      // The API server renews a Lease of its own. An effect's is only created and deleted.
      if (label('resource') === 'leases' && label('verb') === 'PUT') continue;
      totals.all += Number(value);
      if (/GET|LIST|WATCH/.test(label('verb')) || label('dry_run')) continue;
      totals[label('resource') === 'events' ? 'events' : 'writes'] += Number(value);
    }
    return totals;
  }

  async countChildren() {
    const counts = (['ConfigMap', 'Service', 'Deployment'] as const).map(async (kind) => {
      const { items, metadata } = JSON.parse(await this.call('GET', `${PATHS[kind]}?limit=1`));
      return items.length + (metadata.remainingItemCount ?? 0);
    });
    // The Service `kubernetes` is nobody's child.
    return (await Promise.all(counts)).reduce((sum, count) => sum + count, -1);
  }

  /** Leaves nothing for the next contender. Through the API, one by one, it would take longer than the measure. */
  async clear() {
    const socketPath = etcdSocketIn(this.embedded.folder);
    const etcd = async (path: string, body: object) =>
      JSON.parse(await send({ socketPath, method: 'POST', path }, JSON.stringify(body)));
    let revision = '';
    for (const folder of ETCD_FOLDERS) {
      for (const bound of RANGE_ENDS) {
        const [key, end] = ['site-', bound].map((name) => btoa(`/registry/${folder}/default/${name}`));
        revision = (await etcd('/v3/kv/deleterange', { key, range_end: end })).header.revision;
      }
    }
    const isEmpty = async (path: string) => !(await this.call('GET', `${path}?resourceVersion=0`)).includes('"site-');
    for (const path of [...Object.values(PATHS), SECRETS, PODS])
      await until(() => isEmpty(path), `the cache of ${path} to empty`, 600_000);
    await etcd('/v3/kv/compaction', { revision, physical: true });
  }
}
