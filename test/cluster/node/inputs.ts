// What a container is given: its variables, and its volumes as files. Both are read once, when it starts.
import path from 'node:path';
import type { KubeClient } from '../../../shared/kube/client.ts';
import { valueAt } from '../../../shared/kube/json.ts';
import type { LiveObject } from '../../../shared/kube/objects.ts';
import { resolvConf } from './dns.ts';
import { API_SERVER_IP } from './network.ts';

type Texts = Record<string, string>;

export async function variablesOf(client: KubeClient, pod: LiveObject, container): Promise<Texts> {
  const variables: Texts = { KUBERNETES_SERVICE_HOST: API_SERVER_IP, KUBERNETES_SERVICE_PORT: '443' };
  for (const { configMapRef, secretRef } of container.envFrom ?? []) {
    Object.assign(variables, await dataOf(client, pod, configMapRef, secretRef));
  }
  for (const { name, value = '', valueFrom } of container.env ?? []) {
    const { fieldRef, configMapKeyRef, secretKeyRef } = valueFrom ?? {};
    const key = (configMapKeyRef ?? secretKeyRef)?.key;
    if (key) variables[name] = (await dataOf(client, pod, configMapKeyRef, secretKeyRef))[key];
    else if (fieldRef) variables[name] = fieldOf(pod, fieldRef);
    else
      variables[name] = value.replace(/\$\$|\$\((\w+)\)/g, (all, other) => (other ? (variables[other] ?? all) : '$'));
  }
  return variables;
}

/** By their paths in the container. */
export async function filesOf(client: KubeClient, pod: LiveObject, container): Promise<Texts> {
  const files: Texts = {
    '/etc/resolv.conf': resolvConf(pod.metadata.namespace),
    '/etc/hosts': '127.0.0.1 localhost\n',
  };
  for (const { name, mountPath } of container.volumeMounts ?? []) {
    const volume = pod.spec.volumes.find((each) => each.name === name);
    for (const source of volume.projected?.sources ?? [volume]) {
      for (const [file, text] of await project(client, pod, source)) files[path.join(mountPath, file)] = text;
    }
  }
  return files;
}

async function project(client: KubeClient, pod: LiveObject, source): Promise<[string, string][]> {
  const { serviceAccountToken, downwardAPI, configMap, secret } = source;
  if (serviceAccountToken) return [[serviceAccountToken.path, await tokenOf(client, pod, serviceAccountToken)]];
  if (downwardAPI) return downwardAPI.items.map((item) => [item.path, fieldOf(pod, item.fieldRef)]);
  if (!configMap && !secret) return [];
  const data = await dataOf(client, pod, configMap, secret);
  return (configMap ?? secret).items?.map((item) => [item.path, data[item.key]]) ?? Object.entries(data);
}

function fieldOf(pod: LiveObject, { fieldPath }): string {
  const [path, key] = fieldPath.split(/\['|'\]/);
  return String(valueAt(pod, [...path.split('.'), ...(key ? [key] : [])]) ?? '');
}

async function dataOf(client: KubeClient, pod: LiveObject, configMap, secret): Promise<Texts> {
  const { secretName, name = secretName, optional } = configMap ?? secret;
  const kind = configMap ? 'ConfigMap' : 'Secret';
  const object = await client.get({ apiVersion: 'v1', kind, namespace: pod.metadata.namespace, name });
  if (!object && !optional) throw new Error(`${kind} ${name} was not found.`);
  const decode = (text: string) => (secret ? Buffer.from(text, 'base64').toString() : text);
  return Object.fromEntries(Object.entries(object?.data ?? {}).map(([key, text]) => [key, decode(text)]));
}

/** Bound to the pod, so it stops working when the pod has gone. */
async function tokenOf(client: KubeClient, { metadata, spec }: LiveObject, { audience, expirationSeconds }) {
  const boundObjectRef = { apiVersion: 'v1', kind: 'Pod', name: metadata.name, uid: metadata.uid };
  const { status } = await client.request({
    method: 'POST',
    path: `/api/v1/namespaces/${metadata.namespace}/serviceaccounts/${spec.serviceAccountName}/token`,
    body: { spec: { audiences: audience && [audience], expirationSeconds, boundObjectRef } },
  });
  return status.token;
}
