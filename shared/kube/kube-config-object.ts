// @kubernetes/client-node is large and slow to load. Import this lazily; a bundle has it only if the function asks.
import type { RequestOptions } from 'node:https';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import type { Connection } from './connection.ts';

const NAME = 'stillpoint';

/** It asks the connection for credentials at each request, so it follows their rotation and holds none to be printed. */
export async function kubeConfigOf(connection: Connection, namespace: string): Promise<KubeConfig> {
  const { server, proxy } = connection;
  const { ca, servername, rejectUnauthorized } = (await connection.session()).tls;
  const cluster = {
    name: NAME,
    server: server.href.replace(/\/+$/, ''),
    caData: ca instanceof Buffer ? ca.toString('base64') : undefined,
    tlsServerName: servername || undefined,
    // The library refuses plain HTTP without it. Whether credentials go there is the connection's to decide.
    skipTLSVerify: rejectUnauthorized === false || server.protocol === 'http:',
    proxyUrl: proxy?.href.replace(/^socks5:/, 'socks5h:'),
  };
  const config = new KubeConfig();
  config.addAuthenticator({
    isAuthProvider: ({ name }) => name === NAME,
    async applyAuthentication(_user, options: RequestOptions) {
      const { headers, tls } = await connection.session();
      Object.assign(options, { headers: { ...options.headers, ...headers }, cert: tls.cert, key: tls.key });
    },
  });
  config.loadFromOptions({
    clusters: [cluster],
    users: [{ name: NAME }],
    contexts: [{ name: NAME, cluster: NAME, user: NAME, namespace }],
    currentContext: NAME,
  });
  return config;
}
