// Node's own fetch ignores HTTPS_PROXY.
import { once } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { buffer } from 'node:stream/consumers';
import { messageOf, UsageError } from '../../kube/errors.ts';
import { type Environment, proxyFor } from '../../kube/proxy.ts';

const TIMEOUT_MS = 600_000;
const MOST_REDIRECTS = 10;

export async function download(address: string, env: Environment): Promise<Buffer> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  try {
    for (let url = new URL(address), redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
      const response = await get(url, env, signal);
      const { statusCode, headers } = response;
      if (statusCode === 200) return await buffer(response);
      response.destroy();
      if (!headers.location) throw new Error(`HTTP ${statusCode}`);
      url = new URL(headers.location, url);
    }
    throw new Error('too many redirects');
  } catch (error) {
    throw new UsageError(`Could not download ${address}: ${messageOf(error)}`);
  }
}

async function get(url: URL, env: Environment, signal: AbortSignal): Promise<IncomingMessage> {
  const proxy = proxyFor(url, env);
  const agent = proxy && (await import('../../kube/proxy-agent.ts')).agentThrough(proxy, url, {});
  const [response] = await once((url.protocol === 'http:' ? http : https).get(url, { agent, signal }), 'response');
  return response;
}
