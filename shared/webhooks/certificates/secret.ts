// The Secret through which all the pods of a Deployment share one certificate.
import type { KubeClient } from '../../kube/client.ts';
import { hasCode } from '../../kube/errors.ts';
import { sameJson, valueAt } from '../../kube/json.ts';
import type { LiveObject, ObjectRef } from '../../kube/objects.ts';
import type { ServiceRef } from '../configuration.ts';
import { isValid, renewed, type ServingCertificate } from './renewal.ts';

export const MANAGER = 'stillpoint.webhooks';

export const secretRefOf = (service: ServiceRef): ObjectRef => ({ apiVersion: 'v1', kind: 'Secret', ...service });

export const hostOf = ({ name, namespace }: ServiceRef): string => `${name}.${namespace}.svc`;

/** Makes or renews the certificate if that is due. One that cannot be renewed is served for as long as it is valid. */
export async function currentCredentials(
  client: KubeClient,
  service: ServiceRef,
  serving: string | undefined,
  warn: (error: unknown) => void,
): Promise<ServingCertificate> {
  const live = await client.get(secretRefOf(service));
  const stored = credentialsIn(live);
  const wanted = await renewed(stored, hostOf(service), client.serverTime(), serving);
  if (sameJson(wanted, stored)) return stored;
  return store(client, service, wanted, live).catch((error: unknown) => {
    if (hasCode(error, 409) || !isValid(stored, hostOf(service), client.serverTime())) throw error;
    warn(error);
    return stored;
  });
}

async function store(
  client: KubeClient,
  service: ServiceRef,
  wanted: ServingCertificate,
  live?: LiveObject,
): Promise<ServingCertificate> {
  // The Secret is in no manifest, so it is removed with the ServiceAccount, which is.
  const owner = { apiVersion: 'v1', kind: 'ServiceAccount', name: service.name };
  const account = await client.get({ ...owner, ...service });
  const secret = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: {
      ...service,
      // No Secret has version 1, so of two pods that both found none, the second gets a conflict.
      resourceVersion: live?.metadata.resourceVersion ?? '1',
      ownerReferences: account && [{ ...owner, uid: account.metadata.uid }],
    },
    type: live?.type ?? 'kubernetes.io/tls',
    data: { 'tls.crt': btoa(wanted.cert), 'tls.key': btoa(wanted.key), 'previous.crt': btoa(wanted.previous ?? '') },
  };
  return credentialsIn(await client.apply(secret, { manager: MANAGER }));
}

export function credentialsIn(secret: LiveObject | undefined): ServingCertificate {
  const text = (key: string): string => atob(String(valueAt(secret, ['data', key]) ?? ''));
  return { cert: text('tls.crt'), key: text('tls.key'), previous: text('previous.crt') || undefined };
}
