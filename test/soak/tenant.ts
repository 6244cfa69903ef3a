// The function under soak. Every child names the edit that it was rendered from, and a page also the function's
// release, so history can date each write.
import { randomUUID } from 'node:crypto';
import { defineFunction } from 'stillpoint';
import * as z from 'zod';
import type { KubeObject } from '../../shared/kube/objects.ts';

export const TIMEOUT_S = 4;
export const PLAN = { apiVersion: 'plans.example.com/v1', kind: 'Plan' };
export const MAX_WAVE = 3;
/** The release whose pods never get ready. */
export const BAD = 'bad';

/** What the pods of a release run. The step from `old` to `new` restarts none. */
export const commandFor = (release: string) => (release === 'new' ? 'old' : release);
export const commandOf = (workload: KubeObject): string => workload.spec.template.spec.containers[0].command?.[0];

async function account(method: string, uid: string, signal: AbortSignal, body?: string) {
  const { status } = await fetch(`${process.env.ACCOUNTS_URL}/${uid}`, { method, body, signal });
  if (status !== 204) throw new Error(`The account service answered ${status}.`);
}

export default defineFunction({
  name: 'tenant',
  resource: {
    group: 'soak.example.com',
    version: 'v1',
    kind: 'Tenant',
    spec: z.object({ release: z.int32(), pages: z.array(z.string()), mirror: z.string().optional() }),
  },
  owns: [
    { apiVersion: 'v1', kind: 'ConfigMap', anywhere: true },
    { apiVersion: 'v1', kind: 'Secret' },
    { apiVersion: 'apps/v1', kind: 'Deployment' },
  ],
  reads: [PLAN],
  settings: { timeout: `${TIMEOUT_S}s`, rollout: { maxWave: MAX_WAVE, soak: '1s' } },
  async effect({ parent: { metadata, spec }, signal }) {
    await account('PUT', metadata.uid, signal, String(spec.release));
    return { status: { account: metadata.uid } };
  },
  finalize: ({ parent, signal }) => account('DELETE', parent.metadata.uid, signal),
  async reconcile({ parent: { metadata, spec }, once, get }) {
    const { name } = metadata;
    await once(name, () => ({ password: randomUUID() }));
    const release = String(spec.release);
    const page = (name: string, namespace?: string) => ({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name, namespace },
      data: { release, text: name, by: process.env.STILLPOINT_RELEASE },
    });
    // The plan always exists, so a page goes only if a lookup has lied.
    const pages = (await get('Plan', 'plan')) ? spec.pages : [];
    const labels = { tenant: name };
    const command = [commandFor(process.env.STILLPOINT_RELEASE)];
    const app = { name: 'app', image: `app:${release}`, command, envFrom: [{ secretRef: { name } }] };
    const template = { metadata: { labels }, spec: { containers: [app] } };
    return {
      children: [
        ...pages.map((suffix) => page(`${name}-${suffix}`)),
        !!spec.mirror && page(`${name}-mirror`, spec.mirror),
        {
          apiVersion: 'apps/v1',
          kind: 'Deployment',
          metadata: { name },
          spec: { selector: { matchLabels: labels }, template },
          stillpoint: { rollOnChange: true },
        },
      ],
    };
  },
});
