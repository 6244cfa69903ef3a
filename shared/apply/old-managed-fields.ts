// Each entry of managedFields names the version that it was written in, and an apply converts the object to every one.
import { KubeError } from '../kube/errors.ts';
import type { LiveObject, ManagedFieldsEntry } from '../kube/objects.ts';
import { union } from './managed-fields.ts';

const UNCONVERTIBLE = /field not declared in schema|invalid group\/version|no corresponding type/;
// The same words, but about a field that we sent.
const OUR_MISTAKE = /failed to create typed patch object/;

/** Whether an apply failed over a version that the CRD has lost, or that lacks a field of the present one. */
export const failsOnOldVersion = (error: unknown, live: LiveObject): boolean =>
  error instanceof KubeError &&
  UNCONVERTIBLE.test(error.message) &&
  !OUR_MISTAKE.test(error.message) &&
  (live.metadata.managedFields ?? []).some(({ apiVersion }) => apiVersion !== live.apiVersion);

/** The managedFields as if all were written in the version that was read. A manager's entries then fall together. */
export function inPresentVersion({ apiVersion, metadata }: LiveObject): ManagedFieldsEntry[] {
  const entries = new Map<string, ManagedFieldsEntry>();
  for (const entry of metadata.managedFields ?? []) {
    const key = JSON.stringify([entry.manager, entry.operation, entry.subresource]);
    entries.set(key, { ...entry, apiVersion, fieldsV1: union(entries.get(key)?.fieldsV1 ?? {}, entry.fieldsV1 ?? {}) });
  }
  return [...entries.values()];
}
