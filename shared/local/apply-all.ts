import { setTimeout as sleep } from 'node:timers/promises';
import { inWaves } from '../apply/order.ts';
import { CRD, NAMESPACE } from '../deploy/installed-kinds.ts';
import type { KubeClient } from '../kube/client.ts';
import { apiRoot } from '../kube/discovery.ts';
import { hasCode, UsageError } from '../kube/errors.ts';
import { recordsAt, valueAt } from '../kube/json.ts';
import { conditionOf, type KubeObject, type LiveObject, refOf, sameKind, type TypeRef } from '../kube/objects.ts';

// Function names go after `stillpoint-`, so a dot keeps this one apart from all of theirs.
const MANAGER = 'stillpoint.local';
const SERVING_TIMEOUT_MS = 30_000;

export async function applyAll(client: KubeClient, objects: readonly KubeObject[]): Promise<void> {
  for (const wave of inWaves(objects, (object) => object)) {
    await Promise.all(wave.map((object) => applyOne(client, object)));
  }
}

/** Resolves for a CRD once its kind is served. */
export async function applyOne(client: KubeClient, object: KubeObject): Promise<LiveObject> {
  const live = await client.apply(object, { manager: MANAGER });
  if (sameKind(live, CRD)) await untilServed(client, live);
  return live;
}

/** Puts an object of a namespaced kind into `fallback` if it names no namespace. */
export async function placed(client: KubeClient, object: KubeObject, fallback: string): Promise<KubeObject> {
  const { namespaced } = await client.resolve(object);
  const namespace = namespaced ? object.metadata.namespace || fallback : undefined;
  return { ...object, metadata: { ...object.metadata, namespace } };
}

export async function ensureNamespace(client: KubeClient, name: string | undefined): Promise<void> {
  if (name && !(await client.get({ ...NAMESPACE, name }))) await applyOne(client, { ...NAMESPACE, metadata: { name } });
}

async function untilServed(client: KubeClient, crd: LiveObject): Promise<void> {
  const kind = String(valueAt(crd, ['spec', 'names', 'kind']));
  const versions = recordsAt(crd, ['spec', 'versions']).filter(({ served }) => served);
  const types = versions.map(({ name }) => ({ apiVersion: `${valueAt(crd, ['spec', 'group'])}/${name}`, kind }));
  const deadline = Date.now() + SERVING_TIMEOUT_MS;
  while (!(await Promise.all(types.map((type) => serves(client, type)))).every(Boolean)) {
    const names = conditionOf((await client.get(refOf(crd))) ?? crd, 'NamesAccepted');
    if (names?.status === 'False' || Date.now() > deadline) {
      throw new UsageError(`The CRD ${crd.metadata.name} is not served: ${names?.message ?? 'no reason was given'}.`);
    }
    await sleep(50);
  }
}

/** Asks the server, since the table of built-in kinds knows nothing of releases. */
export async function serves(client: KubeClient, { apiVersion, kind }: TypeRef): Promise<boolean> {
  try {
    const list = await client.request({ method: 'GET', path: apiRoot(apiVersion) });
    return recordsAt(list, ['resources']).some((resource) => resource.kind === kind);
  } catch (error) {
    if (hasCode(error, 404)) return false;
    throw error;
  }
}
