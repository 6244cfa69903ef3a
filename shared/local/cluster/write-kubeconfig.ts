import { writeFile } from 'node:fs/promises';

export interface ServerAccess {
  server: string;
  /** The file with the server's certificate authority. */
  caFile?: string;
  token: string;
}

export async function writeKubeconfig(file: string, { server, caFile, token }: ServerAccess): Promise<string> {
  const name = 'stillpoint';
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    clusters: [{ name, cluster: { server, 'certificate-authority': caFile } }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name, namespace: 'default' } }],
  };
  await writeFile(file, JSON.stringify(config, null, 2), { mode: 0o600 });
  return file;
}
