// The parser of @kubernetes/client-node 1.4 drops tokenFile, extensions and most of impersonation, and refuses a file
// for a mistake in an entry that is not in use.
import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';
import { messageOf, UsageError } from './errors.ts';
import { isRecord, type JsonObject, recordsAt, valueAt } from './json.ts';
import { type Environment, proxyFor } from './proxy.ts';

export interface ClusterChoice {
  /** One or more files, separated as in `KUBECONFIG`. */
  kubeconfig?: string;
  context?: string;
}

export interface Cluster {
  server: string;
  'certificate-authority'?: string;
  'certificate-authority-data'?: string;
  'insecure-skip-tls-verify'?: boolean;
  'tls-server-name'?: string;
  'proxy-url'?: string;
  extensions?: { name: string; extension: unknown }[];
}

export interface ExecConfig {
  apiVersion?: string;
  command?: string;
  args?: string[];
  env?: { name: string; value: string }[];
  installHint?: string;
  provideClusterInfo?: boolean;
  interactiveMode?: 'Never' | 'IfAvailable' | 'Always';
}

export interface User {
  token?: string;
  tokenFile?: string;
  username?: string;
  password?: string;
  'client-certificate'?: string;
  'client-certificate-data'?: string;
  'client-key'?: string;
  'client-key-data'?: string;
  exec?: ExecConfig;
  'auth-provider'?: unknown;
  as?: string;
  'as-uid'?: string;
  'as-groups'?: string[];
  'as-user-extra'?: Record<string, string[]>;
}

/** A context with its cluster and user, in a kubeconfig's own fields. Paths are absolute. */
export interface ClusterAccess {
  cluster: Cluster;
  user: User;
  namespace?: string;
  proxy?: URL;
}

interface KubeconfigFile {
  folder: string;
  content: unknown;
}

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
const PATH_FIELDS = ['certificate-authority', 'client-certificate', 'client-key', 'tokenFile'];

/** Finds the cluster in: the given files, `STILLPOINT_API_SERVER`, `KUBECONFIG`, `~/.kube/config`, the pod's account. */
export async function loadClusterAccess(choice: ClusterChoice, env: Environment): Promise<ClusterAccess> {
  // A context that is named must never lead to another cluster.
  if (!choice.kubeconfig && !choice.context && env.STILLPOINT_API_SERVER)
    return routed(fromVariables(env.STILLPOINT_API_SERVER, env), env);
  const named = choice.kubeconfig || env.KUBECONFIG;
  const files = named ? named.split(path.delimiter) : defaultFiles();
  const present = files.filter((file) => existsSync(file));
  if (present.length > 0) return routed(await fromFiles(present, choice.context), env);
  if (named && files.some(isContent))
    throw new UsageError("The kubeconfig must be given as a file's path, and not as its content.");
  if (named) throw new UsageError(`The kubeconfig ${named} does not exist.`);
  if (choice.context) throw new UsageError(`There is no kubeconfig, and so no context "${choice.context}".`);
  // A pod's HTTPS_PROXY is meant for the function's own calls, and seldom reaches the cluster's inner address.
  if (env.KUBERNETES_SERVICE_HOST) return fromPod(env.KUBERNETES_SERVICE_HOST, env.KUBERNETES_SERVICE_PORT);
  const advice = env.DENO_DEPLOY
    ? 'Set STILLPOINT_API_SERVER and the other variables that `stillpoint deploy` prints.'
    : 'Set KUBECONFIG, or run `stillpoint dev` for a local one.';
  throw new UsageError(`No cluster is configured. ${advice}`);
}

/** YAML, JSON, PEM or base64 that stands where a path should. It must not be quoted as a missing file. */
const isContent = (text: string): boolean => /\n|\{ *"|[A-Za-z\d+/]{150}/.test(text);

function defaultFiles(): string[] {
  try {
    return [path.join(homedir(), '.kube', 'config')];
  } catch {
    // Without HOME, a uid that the image does not know has no home.
    return [];
  }
}

function routed(access: ClusterAccess, env: Environment): ClusterAccess {
  const { server, 'proxy-url': proxyUrl } = access.cluster;
  if (!/^https?:\/\//.test(server) || !URL.canParse(server)) {
    throw new UsageError("The API server's address must be a URL, such as https://127.0.0.1:6443.");
  }
  return { ...access, proxy: proxyFor(new URL(server), env, proxyUrl) };
}

function fromVariables(server: string, env: Environment): ClusterAccess {
  const { STILLPOINT_API_CA: ca, STILLPOINT_API_TOKEN: token } = env;
  if (!token) throw new UsageError('STILLPOINT_API_SERVER is set, so STILLPOINT_API_TOKEN must be set too.');
  // Kubeconfigs hold the certificate in base64, and that is where people copy it from.
  const caData = ca?.includes('-----BEGIN') ? Buffer.from(ca).toString('base64') : ca;
  return { cluster: { server, 'certificate-authority-data': caData }, user: { token } };
}

function fromPod(host: string, port = '443'): ClusterAccess {
  const server = `https://${host.includes(':') ? `[${host}]` : host}:${port}`;
  const namespaceFile = `${SERVICE_ACCOUNT}/namespace`;
  return {
    cluster: { server, 'certificate-authority': `${SERVICE_ACCOUNT}/ca.crt` },
    user: { tokenFile: `${SERVICE_ACCOUNT}/token` },
    namespace: existsSync(namespaceFile) ? readFileSync(namespaceFile, 'utf8').trim() : undefined,
  };
}

async function fromFiles(names: string[], chosen?: string): Promise<ClusterAccess> {
  const files = await Promise.all(names.map(readKubeconfig));
  const current = chosen || files.map(({ content }) => valueAt(content, ['current-context'])).find(Boolean);
  const context = entryOf(files, 'context', current);
  const cluster = entryOf(files, 'cluster', context?.cluster);
  if (!context || !cluster?.server) {
    const known = files.flatMap(({ content }) => recordsAt(content, ['contexts']).map(({ name }) => name));
    const problem = current ? `no usable context "${current}"` : 'no current context';
    throw new UsageError(
      `The kubeconfig ${names.join(', ')} has ${problem}. Its contexts: ${known.join(', ') || 'none'}.`,
    );
  }
  return {
    cluster: { ...cluster, server: String(cluster.server) },
    user: entryOf(files, 'user', context.user) ?? {},
    namespace: context.namespace ? String(context.namespace) : undefined,
  };
}

async function readKubeconfig(file: string): Promise<KubeconfigFile> {
  const [{ load }, { legacyHookDecode }] = await Promise.all([
    import('js-yaml'),
    import('@exodus/bytes/encoding-lite.js'),
  ]);
  try {
    return { folder: path.dirname(file), content: load(legacyHookDecode(readFileSync(file)), { json: true }) };
  } catch (error) {
    // Later lines of a YAML error quote the file, credentials included.
    throw new UsageError(`The kubeconfig ${file} cannot be read: ${messageOf(error).split('\n')[0]}`);
  }
}

/** The first file to name something wins, and its paths start from that file's folder. */
function entryOf(files: KubeconfigFile[], kind: string, wanted: unknown): JsonObject | undefined {
  for (const { folder, content } of files) {
    const entry = recordsAt(content, [`${kind}s`]).find(({ name }) => String(name) === String(wanted));
    if (entry) return withAbsolutePaths(isRecord(entry[kind]) ? entry[kind] : {}, folder);
  }
  return undefined;
}

function withAbsolutePaths(entry: JsonObject, folder: string): JsonObject {
  const resolved = { ...entry };
  for (const field of PATH_FIELDS) {
    const file = resolved[field] && path.resolve(folder, String(resolved[field]));
    if (typeof file === 'string' && isContent(file) && !existsSync(file))
      throw new UsageError(`The kubeconfig's ${field} must be a file's path, and not its content.`);
    resolved[field] = file;
  }
  const { exec } = entry;
  // A bare name is looked up in PATH.
  if (isRecord(exec) && /[/\\]/.test(String(exec.command))) {
    resolved.exec = { ...exec, command: path.resolve(folder, String(exec.command)) };
  }
  return resolved;
}
