// Few clusters are behind a proxy, so import this lazily.
import type { Agent } from 'node:http';
import type { AgentOptions } from 'node:https';
import { HttpProxyAgent, HttpsProxyAgent } from 'hpagent';
import { SocksProxyAgent } from 'socks-proxy-agent';

export function agentThrough(proxy: URL, server: URL, options: AgentOptions): Agent {
  if (proxy.protocol.startsWith('socks')) {
    // kubectl leaves names to a SOCKS proxy, since a private cluster's often resolves only there.
    return new SocksProxyAgent(proxy.href.replace(/^socks5:/, 'socks5h:'), options);
  }
  return new (server.protocol === 'http:' ? HttpProxyAgent : HttpsProxyAgent)({ ...options, proxy });
}
