import { digest } from '../apply/digest.ts';
import { type Release, WORKLOADS } from '../definition/release.ts';
import type { SinkAddress } from '../events/sink.ts';
import type { KnativeConfig } from '../hosts/knative/requeue.ts';
import type { ReplicaIdentity } from '../hosts/kubernetes/replicas.ts';
import { UsageError } from '../kube/errors.ts';
import { isRecord, valueAt } from '../kube/json.ts';
import { isNamespaceName } from '../kube/objects.ts';
import type { Environment } from '../kube/proxy.ts';

export interface RuntimeConfig extends KnativeConfig {
  target: 'knative' | 'kubernetes';
  namespace?: string;
  watched?: string[];
  /** The API server calls the functions' `admit`. */
  hasWebhooks: boolean;
  release?: Release;
  replica?: ReplicaIdentity;
}

export function readConfig(env: Environment): RuntimeConfig {
  const watched = env.STILLPOINT_WATCH_NAMESPACES?.split(/[\s,]+/).filter(Boolean) ?? [];
  const invalid = watched.find((name): boolean => !isNamespaceName(name));
  if (invalid) throw new UsageError(`STILLPOINT_WATCH_NAMESPACES holds "${invalid}", which is no namespace's name.`);
  const target = env.STILLPOINT_TARGET || 'knative';
  if (target !== 'knative' && target !== 'kubernetes')
    throw new UsageError(`STILLPOINT_TARGET is "${target}". It must be knative or kubernetes.`);
  return {
    target,
    hasWebhooks: env.STILLPOINT_ADMISSION === 'webhook',
    release: readRelease(env, target),
    replica: readReplica(env),
    namespace: env.STILLPOINT_NAMESPACE || undefined,
    watched: watched.length > 0 ? [...new Set(watched)] : undefined,
    sink: env.K_SINK ? readSink(env.K_SINK, env) : undefined,
    extensions: readOverrides(env.K_CE_OVERRIDES),
    retryAfter: env.STILLPOINT_RETRY_AFTER === 'true',
  };
}

function readRelease(env: Environment, target: RuntimeConfig['target']): Release | undefined {
  const { STILLPOINT_RELEASE: declared, STILLPOINT_ACCOUNT: name, STILLPOINT_TEMPLATE_HASH: hash } = env;
  if (!declared || !name) return undefined;
  const revision = (target === 'knative' ? env.K_REVISION : hash && `${name}-${hash}`) || undefined;
  const id = revision ? digest([declared, revision]) : declared;
  return { id, digest: declared, workload: { ...WORKLOADS[target], name }, revision };
}

const readReplica = ({
  STILLPOINT_POD: pod,
  STILLPOINT_TEMPLATE_HASH: templateHash,
}: Environment): ReplicaIdentity | undefined => (pod && templateHash ? { pod, templateHash } : undefined);

function readSink(address: string, env: Environment): SinkAddress {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (!url || !/^https?:$/.test(url.protocol)) throw new UsageError('K_SINK must be an http or https URL.');
  return { url, caCerts: env.K_CA_CERTS || undefined, tokenFile: env.STILLPOINT_SINK_TOKEN_FILE || '/oidc/token' };
}

/** A SinkBinding without overrides sets the variable to the empty string. */
function readOverrides(text: string | undefined): Record<string, string> {
  const refusal = new UsageError(
    'K_CE_OVERRIDES must be JSON such as {"extensions":{"team":"shop"}}, with alphanumeric names.',
  );
  let extensions: unknown;
  try {
    extensions = valueAt(JSON.parse(text || '{}'), ['extensions']) ?? {};
  } catch {
    throw refusal;
  }
  if (!isRecord(extensions) || !Object.keys(extensions).every((name) => /^[a-z0-9]+$/i.test(name))) throw refusal;
  // The CloudEvents HTTP binding percent-encodes what a header cannot hold.
  const forHeader = (value: unknown): string => String(value).replace(/[^ -~]+/gu, encodeURIComponent);
  return Object.fromEntries(Object.entries(extensions).map(([name, value]) => [name.toLowerCase(), forHeader(value)]));
}

export function readPort({ PORT }: Environment): number {
  const port = Number(PORT || 8080);
  if (!Number.isInteger(port) || port < 0 || port > 65_535)
    throw new UsageError(`PORT is "${PORT}", which is not a port.`);
  return port;
}
