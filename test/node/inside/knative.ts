import { existsSync } from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import path from 'node:path';
import { loadAll } from 'js-yaml';
import type { KubeClient } from '../../../shared/kube/client.ts';
import { untilAccepted } from '../../support/until.ts';
import { pushImage } from '../images.ts';
import { REGISTRY } from '../layout.ts';
import { serveIngress } from './ingress.ts';

const START_TIMEOUT_MS = 600_000;
const FIRST = ['Namespace', 'CustomResourceDefinition'];
// A webhook refuses what it is asked about until its Deployment runs.
const LAST = ['MutatingWebhookConfiguration', 'ValidatingWebhookConfiguration', 'Deployment'];
const KO_IMAGE = /ko:\/\/([\w./-]+)/g;

const turnOf = ({ kind }): number => (FIRST.includes(kind) ? -1 : LAST.indexOf(kind) + 1);
const imageOf = (program: string): string => `${REGISTRY}/${program}:1`;

/** Applies the folder's `*.yaml`, with each image `ko://PATH` made from the program PATH, and waits for its Deployments. */
export async function installKnative(client: KubeClient, folder: string): Promise<void> {
  const files = (await readdir(folder)).filter((name) => name.endsWith('.yaml'));
  if (files.length === 0) throw new Error(`${folder} has no *.yaml.`);
  const text = (await Promise.all(files.map((name) => readFile(path.join(folder, name), 'utf8')))).join('\n---\n');
  const named = new Set([...text.matchAll(KO_IMAGE)].map(([, program]) => program));
  const programs = [...named].filter((program) => existsSync(path.join(folder, program)));
  const objects = loadAll(text.replace(KO_IMAGE, (name, at) => (programs.includes(at) ? imageOf(at) : name)))
    .filter(Boolean)
    .toSorted((a, b) => turnOf(a) - turnOf(b));

  const deployments = objects.filter(({ kind }) => kind === 'Deployment');
  for (const container of deployments.flatMap(({ spec }) => spec.template.spec.containers)) {
    if (container.image.startsWith('ko://')) throw new Error(`${folder} has no program for ${container.image}.`);
    // Together these ask for more than a core, which would leave a small machine none to allot to functions.
    delete container.resources?.requests?.cpu;
    delete container.resources?.limits?.cpu;
  }
  for (const program of programs) {
    const files = { '/program': path.join(folder, program) };
    await pushImage(imageOf(program), { files, entrypoint: ['/program'], user: 65532 });
  }
  for (const object of objects) {
    await untilAccepted(() => client.apply(object, { manager: 'node' }), `${object.kind} ${object.metadata.name}`);
  }
  serveIngress(client);
  for (const { apiVersion, kind, metadata } of deployments) {
    const isAvailable = async () => {
      const { spec, status } = await client.get({ apiVersion, kind, ...metadata });
      return (status.availableReplicas ?? 0) >= spec.replicas;
    };
    await untilAccepted(isAvailable, `Deployment ${metadata.name}`, START_TIMEOUT_MS);
  }
}
