// Stands in for the adapter that serves all PingSources. It sends nothing at creation, and never catches up.
import { setMaxListeners } from 'node:events';
import { Cron } from 'croner';
import { CRD, PING_SOURCE } from '../../deploy/installed-kinds.ts';
import { sameJson } from '../../kube/json.ts';
import { groupOf, type KubeObject } from '../../kube/objects.ts';
import { type SourceContext, sendFrom } from './sender.ts';
import type { PingSourceSpec } from './specs.ts';

/** Just enough for a function to store its alarm's schedule where there is no Knative. */
export const PING_SOURCE_CRD: KubeObject = {
  ...CRD,
  metadata: { name: `pingsources.${groupOf(PING_SOURCE)}` },
  spec: {
    group: groupOf(PING_SOURCE),
    scope: 'Namespaced',
    names: { kind: PING_SOURCE.kind, plural: 'pingsources' },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
        additionalPrinterColumns: [{ name: 'Schedule', type: 'string', jsonPath: '.spec.schedule' }],
      },
    ],
  },
};

export class PingSources {
  readonly #context: SourceContext;
  readonly #running = new Map<string, { source: KubeObject; cron: Cron }>();
  readonly #stopping = new AbortController();

  constructor(context: SourceContext) {
    this.#context = context;
    setMaxListeners(0, this.#stopping.signal);
  }

  /** Starts a source, or gives it its new schedule. */
  set(source: KubeObject): void {
    const { name } = source.metadata;
    if (sameJson(this.#running.get(name)?.source.spec, source.spec)) return;
    this.remove(name);
    const { schedule, timezone = 'UTC' } = source.spec as PingSourceSpec;
    this.#running.set(name, { source, cron: new Cron(schedule, { timezone }, () => this.fire(source)) });
  }

  remove(name: string): void {
    this.#running.get(name)?.cron.stop();
    this.#running.delete(name);
  }

  /** Sends a source's event now, whatever its schedule. */
  fire(source: KubeObject): Promise<void> {
    const { namespace, name } = source.metadata;
    const { data = '', contentType } = source.spec as PingSourceSpec;
    const attributes = {
      type: 'dev.knative.sources.ping',
      source: `/apis/v1/namespaces/${namespace}/pingsources/${name}`,
      ...(contentType && { datacontenttype: contentType }),
    };
    return sendFrom(source, { attributes, body: data }, this.#context, this.#stopping.signal);
  }

  clear(): void {
    for (const name of this.#running.keys()) this.remove(name);
  }

  stop(): void {
    this.clear();
    this.#stopping.abort();
  }
}
