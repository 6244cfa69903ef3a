// Which proxy a request takes, by the rules of Go's standard library, which are kubectl's.
import { BlockList, isIP } from 'node:net';
import { UsageError } from './errors.ts';

export type Environment = Record<string, string | undefined>;

const NEVER_PROXIED = ['127.0.0.0/8', '::1'];

/** `configured` is a kubeconfig's `proxy-url`, which holds whatever the variables say. */
export function proxyFor(target: URL, env: Environment, configured?: string): URL | undefined {
  if (configured) return parseProxy(configured, "The kubeconfig's proxy-url");
  const name = target.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const proxy = proxyVariable(env, name);
  if (!proxy || target.hostname === 'localhost') return undefined;
  const exemptions = [...NEVER_PROXIED, ...proxyVariable(env, 'NO_PROXY').toLowerCase().split(',')];
  return exemptions.some((exemption) => covers(exemption.trim(), target)) ? undefined : parseProxy(proxy, name);
}

const proxyVariable = (env: Environment, name: string): string => (env[name] || env[name.toLowerCase()] || '').trim();

function parseProxy(text: string, source: string): URL {
  const url = text.includes('://') ? text : `http://${text}`;
  if (URL.canParse(url) && /^(https?|socks\w*):/i.test(url)) return new URL(url);
  // The value may hold a password.
  throw new UsageError(`${source} must be an http, https or socks5 URL, such as http://proxy.example.com:3128.`);
}

function covers(exemption: string, target: URL): boolean {
  if (exemption === '*') return true;
  const host = unbracketed(target.hostname);
  const [, name = exemption, port] = (!isIP(exemption) && /^(.+):(\d+)$/.exec(exemption)) || [];
  if (!name || (port && port !== (target.port || (target.protocol === 'https:' ? '443' : '80')))) return false;
  if (isIP(host)) return isInRange(host, unbracketed(name));
  const domain = name.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

/** A range is an address, or a CIDR block. */
function isInRange(address: string, range: string): boolean {
  const [family, width] = isIP(address) === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const);
  const [, network = '', bits = width] = /^([^/]+)(?:\/(\d+))?$/.exec(range) ?? [];
  if (isIP(network) !== isIP(address) || Number(bits) > width) return false;
  const block = new BlockList();
  block.addSubnet(network, Number(bits), family);
  return block.check(address, family);
}

const unbracketed = (host: string): string => host.replace(/^\[(.*)\]$/, '$1');
