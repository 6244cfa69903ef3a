import { hash } from 'node:crypto';
import { canonicalJson } from '../kube/json.ts';
import type { KubeObject, LiveObject } from '../kube/objects.ts';
import { remembered } from '../kube/remembered.ts';
import { DEPLOYMENT_REVISION } from './normalize.ts';

/**
 * 72 bits: short enough to store for every child, long enough never to collide by chance.
 * Cut that short, a hash cannot be extended, so it needs no HMAC, which costs several times as much.
 */
export const digest = (value: unknown, key = ''): string => digestOfText(canonicalJson(value), key);

const digestOfText = (text: string, key: string): string => hash('sha256', `${key}\n${text}`, 'base64url').slice(0, 12);

const orAbsent = <Value extends object>(value?: Value): Value | undefined =>
  value && Object.keys(value).length > 0 ? value : undefined;

/** What an apply can change: the object without its status, and without metadata that moves by itself. */
export function contentOf({ metadata, status: _status, ...fields }: KubeObject): KubeObject {
  const { name, namespace, labels, ownerReferences, finalizers } = metadata;
  const { [DEPLOYMENT_REVISION]: _revision, ...annotations } = metadata.annotations ?? {};
  return {
    metadata: {
      name,
      namespace,
      labels: orAbsent(labels),
      annotations: orAbsent(annotations),
      ownerReferences: orAbsent(ownerReferences),
      finalizers: orAbsent(finalizers),
    },
    ...fields,
  };
}

export const liveDigest = (live: LiveObject): string => digest(contentOf(live), live.metadata.uid);

// A pass plans again after each batch of writes, and nobody changes a desired object.
const desiredTexts = new WeakMap<KubeObject, string>();

/**
 * Says that this desired object was found to agree with this live one. Both halves are keyed with the child's uid,
 * which is not written to the parent, so a receipt cannot be used to guess a Secret.
 */
export const receiptFor = (desired: KubeObject, live: { uid: string; digest: string }): string =>
  `${digestOfText(
    remembered(desiredTexts, desired, () => canonicalJson(desired)),
    live.uid,
  )}.${live.digest}`;

export const sameDesire = (receipt: string, other?: string): boolean => receipt.split('.')[0] === other?.split('.')[0];
