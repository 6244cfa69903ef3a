// Stands in for a Knative Service and its SinkBinding. The address stays while what answers there is replaced.
import { SECRET } from '../../deploy/installed-kinds.ts';
import type { KubeClient } from '../../kube/client.ts';
import { recordsAt, valueAt } from '../../kube/json.ts';
import { hasLabels } from '../../kube/labels.ts';
import type { KubeObject } from '../../kube/objects.ts';
import type { Resolve, SinkBindingSpec, SourceSpec } from './specs.ts';
import { type Endpoint, listen } from './wire.ts';

export type Variables = Record<string, string>;

/** What runs in place of the Service's container. */
export interface Revision {
  fetch(request: Request): Response | Promise<Response>;
  drain(): Promise<void>;
}

interface Container {
  env?: {
    name: string;
    value?: string;
    valueFrom?: { secretKeyRef?: { name: string; key: string }; fieldRef?: { fieldPath: string } };
  }[];
  envFrom?: { secretRef: { name: string } }[];
}

export class Service {
  #endpoint?: Endpoint;
  #revision?: Revision;

  static async start(): Promise<Service> {
    const service = new Service();
    service.#endpoint = await listen(
      (request) => service.#revision?.fetch(request) ?? new Response(null, { status: 410 }),
    );
    return service;
  }

  get url(): string {
    return this.#endpoint?.url ?? '';
  }

  /** New requests go to `revision` at once. Resolves when the one before it has finished its work. */
  async replace(revision?: Revision): Promise<void> {
    const previous = this.#revision;
    this.#revision = revision;
    await previous?.drain();
  }

  async stop(): Promise<void> {
    await this.replace();
    this.#endpoint?.close();
  }
}

export const accountOf = (service: KubeObject): string =>
  String(valueAt(service, ['spec', 'template', 'spec', 'serviceAccountName']) ?? 'default');

/** The container's variables. Those whose Secret or field is missing are left out, so that the shell can supply them. */
export async function containerVariables(service: KubeObject, client: KubeClient): Promise<Variables> {
  const [container] = recordsAt(service, ['spec', 'template', 'spec', 'containers']) as Container[];
  const secret = async (name: string): Promise<Variables> => {
    const found = await client.get({ ...SECRET, namespace: service.metadata.namespace, name });
    const entries = Object.entries((found?.data ?? {}) as Variables);
    return Object.fromEntries(entries.map(([key, value]) => [key, String(Buffer.from(value, 'base64'))]));
  };
  const variables: Variables = {};
  for (const { secretRef } of container?.envFrom ?? []) Object.assign(variables, await secret(secretRef.name));
  const pod: Record<string, string | undefined> = {
    'metadata.name': service.metadata.name,
    'metadata.namespace': service.metadata.namespace,
    'spec.serviceAccountName': accountOf(service),
  };
  for (const { name, value, valueFrom: { secretKeyRef: ref, fieldRef } = {} } of container?.env ?? []) {
    const plain = fieldRef ? pod[fieldRef.fieldPath] : value?.split('$$').join('$');
    const text = ref ? (await secret(ref.name))[ref.key] : plain;
    if (text !== undefined) variables[name] = text;
  }
  return variables;
}

export function sinkVariables(service: KubeObject, bindings: readonly KubeObject[], resolve: Resolve): Variables {
  const binding = bindings
    .map(({ spec }) => spec as SinkBindingSpec)
    .find(
      ({ subject }) =>
        subject.kind === service.kind && hasLabels(service.metadata.labels, subject.selector.matchLabels),
    );
  return binding ? boundVariables(binding, resolve) : {};
}

export const boundVariables = ({ sink, ceOverrides }: SourceSpec, resolve: Resolve): Variables => ({
  K_SINK: resolve(sink),
  K_CE_OVERRIDES: ceOverrides ? JSON.stringify(ceOverrides) : '',
});
