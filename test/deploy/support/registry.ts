import { type ChildProcess, spawn } from 'node:child_process';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { packTar } from 'modern-tar';
import { afterAll, beforeAll } from 'vitest';
import { run } from '../../../shared/local/cluster/programs.ts';
import { tool } from '../../support/tools.ts';
import { until } from '../../support/until.ts';

/** A real registry on loopback, with a base image for three platforms. */
export function useRegistry() {
  let server: ChildProcess;
  const registry = {
    program: '',
    host: '',
    base: '',
    /** What the registry has logged: a line for each request. */
    log: '',
    crane: async (...args: string[]) => (await run(registry.program, args)).stdout.trim(),
  };

  beforeAll(async () => {
    registry.program = await tool('crane');
    server = spawn(registry.program, ['registry', 'serve', '--address', '127.0.0.1:0']);
    server.stderr?.on('data', (chunk) => {
      registry.log += chunk;
    });
    registry.host = `127.0.0.1:${await until(() => /serving on port (\d+)/.exec(registry.log)?.[1])}`;
    registry.base = `${registry.host}/base:1`;

    const folder = await mkdtemp(path.join(tmpdir(), 'stillpoint-base-'));
    const layer = path.join(folder, 'layer.tar');
    await writeFile(layer, await packTar([{ header: { name: 'from-base', size: 5 }, body: 'hello' }]));
    const plain = await registry.crane('append', '--new_layer', layer, '--new_tag', `${registry.host}/base:plain`);
    await rm(folder, { recursive: true });
    const manifests = [];
    for (const platform of ['linux/amd64', 'linux/arm64', 'linux/s390x']) {
      const flags = ['--set-platform', platform, '--entrypoint', '/nodejs/bin/node'];
      manifests.push('--manifest', await registry.crane('mutate', plain, ...flags));
    }
    await registry.crane('index', 'append', ...manifests, '--tag', registry.base);
  });
  afterAll(() => void server?.kill());
  return registry;
}
