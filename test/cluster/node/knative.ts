import { readdir, readFile } from 'node:fs/promises';
import path from 'node:path';
import { loadAll } from 'js-yaml';
import type { EmbeddedCluster } from '../../../shared/local/cluster/embedded-cluster.ts';
import { untilAccepted } from '../../support/until.ts';

const START_TIMEOUT_MS = 300_000;
const FIRST = ['Namespace', 'CustomResourceDefinition'];
// A webhook refuses what it is asked about until its Deployment runs.
const LAST = ['MutatingWebhookConfiguration', 'ValidatingWebhookConfiguration', 'Deployment'];

const turnOf = ({ kind }): number => (FIRST.includes(kind) ? -1 : LAST.indexOf(kind) + 1);

/** Applies the folder's `*.yaml` unchanged, and waits for its Deployments. */
export async function installKnative(cluster: EmbeddedCluster, folder: string): Promise<void> {
  const { client } = cluster;
  const files = (await readdir(folder)).filter((name) => name.endsWith('.yaml'));
  if (files.length === 0) throw new Error(`${folder} has no *.yaml.`);
  const texts = await Promise.all(files.map((name) => readFile(path.join(folder, name), 'utf8')));
  const objects = texts.flatMap((text) => loadAll(text)).filter(Boolean);
  for (const object of objects.toSorted((a, b) => turnOf(a) - turnOf(b))) {
    await untilAccepted(() => client.apply(object, { manager: 'stand-in' }), `${object.kind} ${object.metadata.name}`);
  }
  for (const { apiVersion, kind, metadata } of objects.filter(({ kind }) => kind === 'Deployment')) {
    const isAvailable = async () => {
      const { spec, status } = await client.get({ apiVersion, kind, ...metadata });
      return (status.availableReplicas ?? 0) >= spec.replicas;
    };
    await untilAccepted(isAvailable, `Deployment ${metadata.name}`, START_TIMEOUT_MS);
  }
}
