// The runner in @kubernetes/client-node 1.4 sets no KUBERNETES_EXEC_INFO, hides prompts, and keeps a refused token.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { isatty } from 'node:tty';
import { isRecord, recordsAt, tryParseJson, valueAt } from './json.ts';
import type { Cluster, ExecConfig } from './kubeconfig.ts';

export interface ExecCredential {
  token?: string;
  clientCertificateData?: string;
  clientKeyData?: string;
  expirationTimestamp?: string;
}

// Long enough for a person to log in.
const PLUGIN_TIMEOUT_MINUTES = 5;
const CLUSTER_EXTENSION = 'client.authentication.k8s.io/exec';

/** The plugin writes to our standard error, and reads our standard input if that is a terminal. */
export async function runExecPlugin(
  exec: ExecConfig,
  cluster: Cluster,
  ca: Buffer | undefined,
  signal: AbortSignal,
): Promise<ExecCredential> {
  const { apiVersion, command, interactiveMode, installHint } = exec;
  if (!command) throw new Error('the exec plugin has no command');
  const interactive = interactiveMode !== 'Never' && isatty(0);
  if (interactiveMode === 'Always' && !interactive) throw new Error(`${command} needs a terminal, and there is none`);
  const spec = { interactive, cluster: exec.provideClusterInfo ? clusterInfo(cluster, ca) : undefined };
  const env = {
    ...process.env,
    ...Object.fromEntries(recordsAt(exec, ['env']).map(({ name, value }) => [name, String(value ?? '')])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ kind: 'ExecCredential', apiVersion, spec }),
  };
  const plugin = spawn(command, (exec.args ?? []).map(String), {
    env,
    signal,
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
  });
  const giveUp = (): void => {
    plugin.kill('SIGKILL');
    plugin.stdout.destroy(new Error(`${command} gave no answer in ${PLUGIN_TIMEOUT_MINUTES} minutes`));
  };
  const timer = setTimeout(giveUp, PLUGIN_TIMEOUT_MINUTES * 60_000);
  try {
    const [output, [code, killedBy]] = await Promise.all([text(plugin.stdout), once(plugin, 'exit')]);
    if (code !== 0) throw new Error(`${command} ended with ${killedBy ?? `code ${code}`}`);
    return credentialIn(output, command);
  } catch (error) {
    if (valueAt(error, ['code']) !== 'ENOENT') throw error;
    throw new Error(`${command} was not found${installHint ? `. ${installHint}` : ''}`);
  } finally {
    clearTimeout(timer);
  }
}

const clusterInfo = (cluster: Cluster, ca?: Buffer): object => ({
  server: cluster.server,
  'tls-server-name': cluster['tls-server-name'],
  'insecure-skip-tls-verify': cluster['insecure-skip-tls-verify'],
  'certificate-authority-data': ca?.toString('base64'),
  'proxy-url': cluster['proxy-url'],
  config: recordsAt(cluster, ['extensions']).find(({ name }) => name === CLUSTER_EXTENSION)?.extension ?? null,
});

/** The output is never quoted, since it may hold a credential. */
function credentialIn(output: string, command: string): ExecCredential {
  const status = valueAt(tryParseJson(output), ['status']);
  if (isRecord(status) && (status.token || (status.clientCertificateData && status.clientKeyData))) return status;
  throw new Error(`${command} printed no ExecCredential with a token, or with a certificate and its key`);
}
