// The node from inside its namespaces. node.ts starts this, and hears on the standard output when pods can run.
import { mkdir } from 'node:fs/promises';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { KubeClient } from '../../../shared/kube/client.ts';
import { pushImage } from '../images.ts';
import { BASE_IMAGE, kubeconfigIn, PAUSE_IMAGE } from '../layout.ts';
import type { Tools } from '../tools.ts';
import { confine } from './confine.ts';
import { startKubernetes, startRegistry } from './daemons.ts';
import { installKnative } from './knative.ts';
import { writeSettings } from './settings.ts';
import { provisionVolumes } from './volumes.ts';

export interface Orders {
  folder: string;
  tools: Tools;
  knative?: string;
  machineMounts: string;
}

const { folder, tools, knative, machineMounts }: Orders = JSON.parse(process.argv[2]);

// The kernel closes this pipe however our starter ends, even by SIGKILL.
void text(process.stdin).then((lastWord) => lastWord === 'stay' || process.exit(1));

await confine(folder, machineMounts);
process.chdir(folder);
await mkdir('tmp');
const programs = [`${folder}/bin`, tools.kubernetes, tools.containers, tools.crane, `${tools.debian}/usr/bin`];
Object.assign(process.env, {
  PATH: [...programs, process.env.PATH].join(':'),
  HOME: folder,
  TMPDIR: path.join(folder, 'tmp'),
  KUBECONFIG: kubeconfigIn(folder),
  INSIDE_NODE: folder,
});
await writeSettings(folder, tools);
await Promise.all([startKubernetes(), startRegistry().then(pushOwnImages)]);
const client = await KubeClient.connect();
await provisionVolumes(client, folder);
if (knative) await installKnative(client, knative);
console.log('ready');

async function pushOwnImages(): Promise<void> {
  await pushImage(PAUSE_IMAGE, { shell: true, entrypoint: ['/bin/sleep', '2147483647'], user: 65535 });
  const node = '/nodejs/bin/node';
  await pushImage(BASE_IMAGE, { files: { [node]: path.join(tools.nodejs, 'node') }, entrypoint: [node], user: 65532 });
}
