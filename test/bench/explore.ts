// How fast `exploreFunction` is for a function with three children. It has a cluster to itself, whose start is counted.
import { readFileSync } from 'node:fs';
import { defineFunction } from 'stillpoint';
import * as z from 'zod';
import { EmbeddedCluster } from '../../shared/local/cluster/embedded-cluster.ts';
import { explorerOf } from '../../shared/testing/explore/explore.ts';
import { childrenOf, owns, resource } from './site.ts';
import { cpuSeconds } from './usage.ts';

const spec = z.object({
  html: z.string(),
  replicas: z.int().min(0).max(20).default(1),
  port: z.int().min(1).max(65535).default(80),
  image: z.string().min(1).default('nginx:1.27'),
});

const site = defineFunction({
  name: 'site',
  resource: { ...resource, spec },
  owns,
  reconcile({ parent: { metadata, spec } }) {
    const [page, service, deployment] = childrenOf(metadata.name, spec);
    service.spec.ports[0].port = spec.port;
    deployment.spec.replicas = spec.replicas;
    deployment.spec.template.spec.containers[0].image = spec.image;
    return { children: [page, service, deployment] };
  },
});

const childPids = () => readFileSync(`/proc/self/task/${process.pid}/children`, 'utf8').split(' ').filter(Boolean);

export async function timeExploration(wanted = 500) {
  const sample = { apiVersion: site.resource.apiVersion, kind: 'Site', metadata: { name: 'a' }, spec: { html: 'Hi' } };
  const [others, start, before] = [childPids(), performance.now(), cpuSeconds(process.pid)];
  const cluster = await EmbeddedCluster.start({ controllerManager: false });
  try {
    const { cases } = await (await explorerOf(site, sample, { cases: wanted }))(cluster);
    const pids = [process.pid, ...childPids().filter((pid) => !others.includes(pid))];
    const cpu = pids.reduce((sum, pid) => sum + cpuSeconds(Number(pid)), -before);
    return { cases, seconds: (performance.now() - start) / 1000, cpu };
  } finally {
    await cluster.stop();
  }
}
