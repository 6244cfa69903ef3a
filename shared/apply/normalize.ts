// Zeros and empty values are never stripped: some carry meaning, and no schema says which.
import { PermanentError } from '../definition/permanent-error.ts';
import { builtinResource } from '../kube/builtin-kinds.ts';
import { isRecord, type JsonObject, recordsAt } from '../kube/json.ts';
import { groupOf, type KubeObject, kindKey, type Metadata, type TypeRef } from '../kube/objects.ts';
import { keepLast, mergeDuplicates } from './duplicates.ts';
import { containersOf, podSpecOf } from './pod-template.ts';

export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
export const DEPLOYMENT_REVISION = 'deployment.kubernetes.io/revision';

export const isCustom = (type: TypeRef): boolean => groupOf(type).includes('.') && !builtinResource(type);

/** The object as it should be applied. The argument is not changed. */
export function normalize(source: KubeObject): KubeObject {
  const { metadata, status: _serverSet, ...content } = source;
  // A null would be stored as "" in a map of strings. In a custom resource it may be a value: see `withoutRefusedNulls`.
  const fields = isCustom(source) ? structuredClone(content) : withoutNulls(content);
  const object = { metadata: authoredMetadata(metadata), ...fields } as KubeObject;
  const podSpec = podSpecOf(object);
  if (podSpec) normalizePodSpec(object, podSpec);
  KIND_RULES[kindKey(object)]?.(object);
  return object;
}

function withoutNulls<Value>(value: Value): Value {
  if (Array.isArray(value)) return value.filter((item) => item !== null).map(withoutNulls) as Value;
  if (!isRecord(value)) return value;
  const present = Object.entries(value).filter(([, inner]) => inner !== null && inner !== undefined);
  return Object.fromEntries(present.map(([key, inner]) => [key, withoutNulls(inner)])) as Value;
}

/** Everything else is the server's, and stale if it was copied from a live object. */
function authoredMetadata({ name, namespace, labels, annotations, finalizers, ownerReferences }: Metadata): Metadata {
  const metadata = withoutNulls({ name, namespace, labels, annotations, finalizers, ownerReferences });
  delete metadata.annotations?.[LAST_APPLIED];
  delete metadata.annotations?.[DEPLOYMENT_REVISION];
  if (Array.isArray(metadata.finalizers)) metadata.finalizers = [...new Set(metadata.finalizers)];
  return metadata;
}

function normalizePodSpec(object: KubeObject, spec: JsonObject): void {
  // The server fills each of these from the other, so a dropped one comes back unless both are ours to remove.
  const account = spec.serviceAccountName || (spec.serviceAccount ?? spec.serviceAccountName);
  if (account !== undefined) Object.assign(spec, { serviceAccountName: account, serviceAccount: account });
  for (const container of containersOf(spec)) dropBlankProtocols(container);
  mergeDuplicates(object, spec);
}

/** The protocol is part of a port's key. A blank one is stored as TCP, so the next apply would add the port again. */
function dropBlankProtocols(holder: unknown): void {
  for (const port of recordsAt(holder, ['ports'])) if (port.protocol === '') delete port.protocol;
}

const KIND_RULES: Record<string, (object: KubeObject) => void> = {
  '/Service': ({ spec }) => dropBlankProtocols(spec),

  '/ServiceAccount': (account) => keepLast(account, 'secrets', ({ name }) => name),

  // Blank means unbound, so once the claim is bound it would be a change to an immutable field.
  '/PersistentVolumeClaim': ({ spec }) => {
    if (isRecord(spec) && spec.volumeName === '') delete spec.volumeName;
  },

  // `stringData` is write-only, so a key dropped from it would stay in `data`.
  '/Secret': (secret) => {
    const { stringData = {}, data = {} } = secret;
    if (secret.stringData === undefined && secret.data === undefined) return;
    const encoded = textValues(secret, 'stringData', stringData).map(([key, text]) => [key, toBase64(text)]);
    secret.data = Object.fromEntries([...textValues(secret, 'data', data), ...encoded]);
    delete secret.stringData;
  },

  // The server derives `policyTypes` only once, so egress rules added later would have no effect.
  'networking.k8s.io/NetworkPolicy': ({ spec }) => {
    if (!isRecord(spec) || (Array.isArray(spec.policyTypes) && spec.policyTypes.length > 0)) return;
    spec.policyTypes = recordsAt(spec, ['egress']).length > 0 ? ['Ingress', 'Egress'] : ['Ingress'];
  },
};

const toBase64 = (text: string): string => Buffer.from(text).toString('base64');

/** Checked here because the server's own complaint would quote the value. */
function textValues(secret: KubeObject, field: string, map: unknown): [string, string][] {
  const wrong = isRecord(map) ? Object.keys(map).find((key) => typeof map[key] !== 'string') : '';
  if (wrong === undefined) return Object.entries(map as Record<string, string>);
  const problem = wrong ? `${field}[${wrong}] must be a string` : `${field} must map keys to strings`;
  throw new PermanentError(`Secret ${secret.metadata.name}: ${problem}.`, { reason: 'Invalid' });
}

/**
 * The server derives `imagePullPolicy` from the tag only once. It is sent only when that has gone stale,
 * so that a policy which someone chose is left alone.
 */
export function withFreshPullPolicies(desired: KubeObject, live: KubeObject): KubeObject {
  const liveContainers = containersOf(podSpecOf(live));
  const isStale = ({ name, image, imagePullPolicy }: JsonObject): boolean => {
    const before = liveContainers.find((container) => container.name === name);
    if (imagePullPolicy || !image || !before || before.imagePullPolicy !== pullPolicyFor(before.image)) return false;
    return before.imagePullPolicy !== pullPolicyFor(image);
  };
  // A Pod's image may change, but not its policy.
  if (desired.kind === 'Pod' || !containersOf(podSpecOf(desired)).some(isStale)) return desired;
  const fresh = structuredClone(desired);
  for (const container of containersOf(podSpecOf(fresh)).filter(isStale)) {
    container.imagePullPolicy = pullPolicyFor(container.image);
  }
  return fresh;
}

function pullPolicyFor(image: unknown): string {
  const [reference = '', digest] = String(image).split('@');
  const tag = /:([^:/]+)$/.exec(reference)?.[1] ?? (digest ? undefined : 'latest');
  return tag === 'latest' ? 'Always' : 'IfNotPresent';
}
