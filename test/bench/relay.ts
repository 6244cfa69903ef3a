// Stands in for source and broker, at the least cost: each change goes to the function as a Resource event.
import http from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { send } from './http.ts';

const OPERATIONS = { ADDED: 'add', MODIFIED: 'update', DELETED: 'delete' };
// The function holds the event of a write until the reconcile that made it has ended.
const MAX_DELIVERIES = 128;
const RETRY_MS = [200, 400, 800, 1600];

export class Relay {
  delivered = 0;
  readonly #targets: http.RequestOptions[];
  readonly #underWay = new Set<Promise<unknown>>();
  #changes = 0;
  #onProgress = () => {};

  /** Instances get events in turn, so the event of one's write mostly reaches another. */
  constructor(...urls: string[]) {
    const agent = new http.Agent({ keepAlive: true, maxSockets: MAX_DELIVERIES });
    this.#targets = urls.map((url) => ({ agent, host: '127.0.0.1', port: new URL(url).port, method: 'POST' }));
  }

  /** A 429 or a 503 is retried, as by a broker. Any other failure ends the benchmark. */
  async post(type: string, body?: string, attempt = 0): Promise<string> {
    const attributes = {
      'ce-specversion': '1.0',
      'ce-id': String(++this.delivered),
      'ce-source': '/bench',
      'ce-type': type,
    };
    const target = this.#targets[this.delivered % this.#targets.length];
    try {
      return await send({ ...target, headers: { ...attributes, 'content-type': 'application/json' } }, body);
    } catch (error) {
      if (![429, 503].includes(error.code) || attempt === RETRY_MS.length) throw error;
      console.error(`Retrying: ${error.message}`);
      return sleep(RETRY_MS[attempt]).then(() => this.post(type, body, attempt + 1));
    }
  }

  announce(type: string, json: string) {
    return this.post(`dev.knative.apiserver.resource.${OPERATIONS[type]}`, json);
  }

  forward(type: string, json: string) {
    const delivery = this.announce(type, json).then(() => {
      this.#underWay.delete(delivery);
      this.#changes++;
      this.#onProgress();
    });
    this.#underWay.add(delivery);
  }

  /** Resolves once at least this many changes, and all that are under way, have been answered. */
  answered(changes: number) {
    return new Promise<void>((resolve) => {
      this.#onProgress = () => void (this.#changes >= changes && this.#underWay.size === 0 && resolve());
      this.#onProgress();
    });
  }
}
