import type { OwnedKind, ReadKind } from '../../definition/definition.ts';
import { FUNCTION_LABEL } from '../../definition/names.ts';
import { hasLabels, type Labels } from '../../kube/labels.ts';
import { kindKey, type LiveObject, type ObjectRef, sameKind, type TypeRef } from '../../kube/objects.ts';
import { remembered } from '../../kube/remembered.ts';
import type { Controller } from '../../reconcile/context/controller.ts';
import { ClusterReader } from '../../reconcile/observe/cluster-reader.ts';
import type { ListScope, Reader } from '../../reconcile/observe/reader.ts';
import { Lister } from './lister.ts';
import { coverageOf } from './rest.ts';

// A few lookups are cheaper one by one than a list of every Secret in the cluster.
const SINGLE_LOOKUPS = 10;
const BUDGET_CHARACTERS = 12_000_000;

interface Snapshot {
  /** Every object of the kind that has these labels is here. */
  labels: Labels;
  /** By namespace, then name. Text takes a fraction of the memory of objects. */
  objects: Map<string | undefined, Map<string, { labels?: Labels; json: string }>>;
}

/** Answers the lookups of many parents from one list for each kind. Where that fails or is too large, it asks each time. */
export class SweepReader implements Reader {
  /** Whether it was asked for something whose change would send no event. */
  hasReadUnwatched = false;
  readonly #controller: Controller;
  readonly #isWatched: (type: TypeRef, labels: Labels) => boolean;
  readonly #lookups = new Map<string, number>();
  readonly #snapshots = new Map<string, Promise<Snapshot | undefined>>();
  readonly #facts = new Map<string, Promise<boolean | undefined>>();
  #budget = BUDGET_CHARACTERS;
  #asking = 0;

  constructor(controller: Controller) {
    this.#controller = controller;
    this.#isWatched = coverageOf(controller);
  }

  /** Whether anyone is waiting for the API server. */
  get isAsking(): boolean {
    return this.#asking > 0;
  }

  async get(ref: ObjectRef): Promise<LiveObject | undefined> {
    const live = await this.#find(ref);
    // The function is shown an object only once it has the labels that its kind is declared with.
    const declared = this.#controller.fn.reads.find((kind) => sameKind(kind, ref))?.labels;
    this.hasReadUnwatched ||= !this.#isWatched(ref, { ...live?.metadata.labels, ...declared });
    return live;
  }

  async list(type: TypeRef, scope: ListScope): Promise<LiveObject[]> {
    this.hasReadUnwatched ||= !this.#isWatched(type, scope.labels);
    const snapshot = await this.#snapshotOf(type);
    if (!snapshot || !hasLabels(scope.labels, snapshot.labels)) return this.#ask((reader) => reader.list(type, scope));
    const groups = scope.namespace ? [snapshot.objects.get(scope.namespace)] : [...snapshot.objects.values()];
    const stored = groups.flatMap((group) => [...(group?.values() ?? [])]);
    return stored.filter(({ labels }) => hasLabels(labels, scope.labels)).map(({ json }) => JSON.parse(json));
  }

  isNamespaced(kind: OwnedKind): Promise<boolean | undefined> {
    return remembered(this.#facts, `${kind.apiVersion}/${kind.kind}`, () =>
      this.#ask((reader) => reader.isNamespaced(kind)),
    );
  }

  async isUninstalled(kind: OwnedKind, hadObjects: boolean): Promise<boolean> {
    const ask = (): Promise<boolean> => this.#ask((reader) => reader.isUninstalled(kind, hadObjects));
    return !!(await remembered(this.#facts, `${kindKey(kind)} ${hadObjects}`, ask));
  }

  async #find(ref: ObjectRef): Promise<LiveObject | undefined> {
    const snapshot = await this.#snapshotOf(ref);
    const json = snapshot?.objects.get(ref.namespace)?.get(ref.name)?.json;
    if (json) return JSON.parse(json);
    return snapshot && Object.keys(snapshot.labels).length === 0 ? undefined : this.#ask((reader) => reader.get(ref));
  }

  #ask<Value>(question: (reader: ClusterReader) => Promise<Value>): Promise<Value> {
    this.#asking++;
    return question(new ClusterReader(this.#controller.client)).finally(() => this.#asking--);
  }

  async #snapshotOf(type: TypeRef): Promise<Snapshot | undefined> {
    const key = kindKey(type);
    const count = (this.#lookups.get(key) ?? 0) + 1;
    this.#lookups.set(key, count);
    return count > SINGLE_LOOKUPS
      ? remembered(this.#snapshots, key, () => this.#ask(() => this.#take(type)).catch(() => undefined))
      : undefined;
  }

  async #take(type: TypeRef): Promise<Snapshot | undefined> {
    const { fn } = this.#controller;
    const kind: (OwnedKind & Partial<ReadKind>) | undefined = [...fn.reads, ...fn.owns].find((one) =>
      sameKind(one, type),
    );
    if (!kind) return undefined;
    const snapshot: Snapshot = { labels: kind.labels ?? { [FUNCTION_LABEL]: fn.name }, objects: new Map() };
    let size = 0;
    const lister = new Lister(this.#controller);
    for await (const page of lister.objects(kind, snapshot.labels)) {
      for (const { metadata, ...rest } of page) {
        const json = JSON.stringify({ ...rest, metadata: { ...metadata, managedFields: undefined } });
        const group = snapshot.objects.get(metadata.namespace) ?? new Map();
        snapshot.objects.set(metadata.namespace, group.set(metadata.name, { labels: metadata.labels, json }));
        size += json.length;
        if (size > this.#budget) return undefined;
      }
    }
    if (lister.failures.length > 0) return undefined;
    this.#budget -= size;
    return snapshot;
  }
}
