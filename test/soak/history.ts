// What the API server saw, from watches that do not pass through the proxy. Every verdict is drawn from this.
import { FUNCTION_LABEL } from '../../shared/definition/names.ts';
import type { KubeClient } from '../../shared/kube/client.ts';
import type { LiveObject, TypeRef } from '../../shared/kube/objects.ts';
import { type FollowedChange, follow } from '../../shared/local/follow.ts';
import { untilAccepted } from '../support/until.ts';

export const TENANT = { apiVersion: 'soak.example.com/v1', kind: 'Tenant' };
export const CONFIG_MAP = { apiVersion: 'v1', kind: 'ConfigMap' };
export const LEASE = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease' };
export const ACCOUNT = { apiVersion: 'v1', kind: 'ServiceAccount' };
export const CHILD_KINDS = [
  CONFIG_MAP,
  { apiVersion: 'v1', kind: 'Secret' },
  { apiVersion: 'apps/v1', kind: 'Deployment' },
];
const KINDS = [TENANT, LEASE, ACCOUNT, ...CHILD_KINDS];

/** Annotations: on a tenant that is about to vanish unfinalized, and on whatever came from a backup. */
export const LOST = 'soak.example.com/lost';
export const RESTORED = 'soak.example.com/restored';

export const tenantOf = (child: LiveObject) => child.metadata.name.split('-')[0];

export interface Entry extends FollowedChange {
  /** The resourceVersion. One etcd holds every kind, so this orders them all. */
  at: number;
  /** When it was seen. The API server has the same clock. */
  time: number;
  /** The version before this one, of the same uid. */
  previous?: Entry;
}

export class History {
  readonly entries: Entry[] = [];
  readonly #latest = new Map<string, Entry>();
  readonly #client: KubeClient;
  readonly #namespaces: string[];
  #watching = new AbortController();
  onChange?: (change: FollowedChange) => void;

  constructor(client: KubeClient, namespaces: string[]) {
    this.#client = client;
    this.#namespaces = namespaces;
  }

  /** What exists now. */
  live(kind?: string) {
    return [...this.#latest.values()].map(({ object }) => object).filter((object) => !kind || object.kind === kind);
  }

  /** The API server is at least this far. */
  get position() {
    return this.entries.at(-1)?.at ?? 0;
  }

  /** Returns the way back to this moment, for an etcd that is restored. */
  backUp() {
    const [count, latest] = [this.entries.length, [...this.#latest]];
    return () => {
      this.entries.length = count;
      this.#latest.clear();
      for (const [uid, entry] of latest) this.#latest.set(uid, entry);
    };
  }

  /** Also after a restart of the API server, when writes that it never announced are made up from a list. */
  async start() {
    this.stop();
    this.#watching = new AbortController();
    await Promise.all(KINDS.map((type) => this.#follow(type)));
  }

  stop() {
    this.#watching.abort();
  }

  async catchUp() {
    await untilAccepted(async () => {
      const lists = await Promise.all(KINDS.map((type) => this.#client.list(type, selectorOf(type))));
      const objects = lists.flat().filter(this.#concerns);
      return objects.length === this.#latest.size && objects.every(this.#isKnown);
    }, 'the history to catch up');
  }

  #follow(type: TypeRef) {
    return follow(this.#client, type, { ...selectorOf(type), signal: this.#watching.signal }, async (change) => {
      if (change.type === 'LISTED') return this.#bridge(type, change.objects.filter(this.#concerns));
      if (!this.#concerns(change.object)) return;
      this.#add(change);
      this.onChange?.(change);
    });
  }

  async #bridge(type: TypeRef, objects: LiveObject[]) {
    const path = `${await this.#client.pathOf(type)}?limit=1`;
    const now = Number((await this.#client.request({ method: 'GET', path })).metadata.resourceVersion);
    const gone = this.live(type.kind).filter(
      (old) => !objects.some(({ metadata }) => metadata.uid === old.metadata.uid),
    );
    for (const object of gone) this.#add({ type: 'DELETED', object }, now);
    for (const object of objects.filter((object) => !this.#isKnown(object))) {
      this.#add({ type: this.#latest.has(object.metadata.uid) ? 'MODIFIED' : 'ADDED', object });
    }
  }

  #add(change: FollowedChange, at = Number(change.object.metadata.resourceVersion)) {
    const { uid } = change.object.metadata;
    const entry = { ...change, at, time: Date.now(), previous: this.#latest.get(uid) };
    this.entries.push(entry);
    if (change.type === 'DELETED') this.#latest.delete(uid);
    else this.#latest.set(uid, entry);
  }

  readonly #concerns = ({ metadata }: LiveObject) => this.#namespaces.includes(metadata.namespace ?? '');

  readonly #isKnown = ({ metadata }: LiveObject) =>
    this.#latest.get(metadata.uid)?.at === Number(metadata.resourceVersion);
}

const selectorOf = (type: TypeRef) => ({ selector: type === TENANT ? undefined : FUNCTION_LABEL });
