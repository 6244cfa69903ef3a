import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import denoPackage from 'deno/install_api.cjs';
import { expect, onTestFinished } from 'vitest';
import { FaultProxy } from '../../support/proxy.ts';
import { until } from '../../support/until.ts';

/** The package's own command is a wrapper, which would not pass signals on. */
export const denoCommand = (program = denoPackage.runInstall()) => [
  program,
  'run',
  '--allow-all',
  '--no-remote',
  '--no-npm',
];

/** Runs the bundle in a folder, until the test ends. */
export function launchIn(cwd, [program, ...args], variables) {
  const env = {
    HOME: `${cwd}/..`,
    DENO_NO_UPDATE_CHECK: '1',
    NO_COLOR: '1',
    HOST: '127.0.0.1',
    PORT: '0',
    ...variables,
  };
  const child = spawn(program, [...args, 'main.mjs'], { cwd, env });
  const exited = once(child, 'close').then(([code]) => code);
  onTestFinished(() => child.kill('SIGKILL') && exited);
  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (chunk) => {
      output += chunk;
    });
  }
  const url = async () => {
    await until(() => /Listening/.test(output) || child.exitCode !== null);
    expect(output).toContain('Listening');
    return `http://127.0.0.1:${/Listening on port (\d+)/.exec(output)[1]}`;
  };
  return { child, exited, url, output: () => output };
}

/** The variables by which Deno Deploy reaches a cluster, here through a proxy that records. */
export async function connectionAs(cluster, token) {
  const proxy = await new FaultProxy().start(cluster, token);
  onTestFinished(() => proxy.stop());
  const ca = readFileSync(cluster.embedded.access.caFile, 'utf8');
  return { proxy, env: { STILLPOINT_API_SERVER: proxy.url, STILLPOINT_API_CA: ca, STILLPOINT_API_TOKEN: token } };
}

/** As Knative asks for one, for an account in the namespace `ops`. */
export async function callerToken({ client }, account, audience) {
  await client.apply({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { namespace: 'ops', name: account } });
  const path = `/api/v1/namespaces/ops/serviceaccounts/${account}/token`;
  return (await client.request({ method: 'POST', path, body: { spec: { audiences: [audience] } } })).status.token;
}

export const post = (url, bearer, type, data = undefined) =>
  fetch(url, {
    method: 'POST',
    body: JSON.stringify(data),
    headers: {
      'content-type': 'application/json',
      'ce-specversion': '1.0',
      'ce-id': randomUUID(),
      'ce-source': '/test',
      'ce-type': type,
      ...(bearer && { authorization: `Bearer ${bearer}` }),
    },
  });

export const notify = async (url, bearer, ref) =>
  (await post(url, bearer, 'dev.knative.apiserver.ref.update', ref)).status;
