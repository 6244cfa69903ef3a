// What a webhook from `defineWebhook` makes of one write.
import type { WebhookDefinition } from '../definition/webhook.ts';
import type { PatchOperation } from '../kube/client.ts';
import { isRecord, type JsonPath, toPointer, valueAt } from '../kube/json.ts';
import type { KubeObject } from '../kube/objects.ts';
import { checkedResult } from './admit.ts';

export interface Interception {
  /** As the webhook was shown it, and as it leaves it. */
  before: KubeObject;
  after: KubeObject;
  warnings: string[];
}

/** Throws a `PermanentError` to refuse. Any other error is a fault of the webhook. */
export async function intercept(webhook: WebhookDefinition, sent: KubeObject, old?: KubeObject): Promise<Interception> {
  const before = presented(sent);
  // Or a finalizer could never be removed.
  if (old?.metadata.deletionTimestamp) return { before, after: before, warnings: [] };
  const result = await webhook.admit({ object: presented(sent), old: old && presented(old) });
  const { replacement = before, warnings } = checkedResult(result, 'object');
  const after = JSON.parse(JSON.stringify(replacement)) as KubeObject;
  const lost = [['apiVersion'], ['kind'], ['metadata', 'namespace']].find(
    (path) => valueAt(after, path) !== valueAt(before, path),
  );
  if (lost || !isRecord(after.metadata)) {
    const field = lost?.join('.') ?? 'metadata';
    throw new Error(`\`admit\` returned an object with another ${field}, or none. Return the whole object.`);
  }
  return { before, after, warnings };
}

function presented(object: KubeObject): KubeObject {
  const { managedFields: _bulky, ...metadata } = object.metadata;
  return JSON.parse(JSON.stringify({ ...object, metadata }));
}

/** It names only what has changed, since an integer past 2^53 would not survive being sent back. */
export function patchBetween(before: unknown, after: unknown, at: JsonPath = []): PatchOperation[] {
  const path = toPointer(at);
  if (before === after) return [];
  if (after === undefined) return [{ op: 'remove', path }];
  if (before === undefined) return [{ op: 'add', path, value: after }];
  if (isRecord(before) && isRecord(after)) {
    const keys = [...new Set([...Object.keys(before), ...Object.keys(after)])];
    return keys.flatMap((key) => patchBetween(valueAt(before, [key]), valueAt(after, [key]), [...at, key]));
  }
  if (Array.isArray(before) && Array.isArray(after) && before.length <= after.length)
    return after.flatMap((item, index) => patchBetween(before[index], item, [...at, index]));
  return [{ op: 'replace', path, value: after }];
}
