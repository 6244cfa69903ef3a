// Does to a parent from a file what the API server would do on create, except that CEL rules are not evaluated.
import type { FunctionDefinition, OwnResource } from '../definition/definition.ts';
import { isPermanent } from '../definition/permanent-error.ts';
import { resourceSchema } from '../definition/schema/resource-schema.ts';
import { unknownFields, withDefaults } from '../definition/schema/structural.ts';
import { didYouMean } from '../definition/spelling.ts';
import { inVersion, servedVersions } from '../definition/versions.ts';
import { UsageError } from '../kube/errors.ts';
import { formatPath, valueAt } from '../kube/json.ts';
import { hasLabels, invalidLabel } from '../kube/labels.ts';
import { type KubeObject, sameKind } from '../kube/objects.ts';
import { admitChange, isOwn } from '../webhooks/admit.ts';
import { convert, versionOf } from '../webhooks/conversion/convert.ts';
import type { Manifest } from './manifest.ts';

const MOST_PROBLEMS = 20;
const NAME = /^(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;
const NAMESPACE = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;

export const isParentOf = ({ resource }: FunctionDefinition, object: KubeObject): boolean =>
  sameKind(resource, object) && (resource.own || hasLabels(object.metadata.labels, resource.labels));

/** The parent in the stored version, with its defaults filled in. Each mistake is reported with its file and field. */
export async function admit(fn: FunctionDefinition, manifest: Manifest): Promise<KubeObject> {
  if (!isOwn(fn)) return manifest.object;
  const sent = await validated(inVersion(fn.resource, versionOf(manifest.object)), manifest);
  return convert(fn.resource, sent, fn.resource.version);
}

/** The parent as the function's own `admit` leaves it. Without `old`, it is being created. */
export async function withAdmitHook(
  fn: FunctionDefinition,
  { object, source }: Manifest,
  old?: KubeObject,
): Promise<KubeObject> {
  if (!isOwn(fn) || !fn.admit) return object;
  const { spec } = await admitChange(fn, { object, old }).catch((error: unknown) => {
    throw isPermanent(error) ? new UsageError(`${source}: ${error.message}`) : error;
  });
  return spec ? validated(fn.resource, { object: { ...object, spec }, source }) : object;
}

async function validated(resource: OwnResource, { object, source }: Manifest): Promise<KubeObject> {
  const schema = resourceSchema(resource);
  const admitted = withDefaults(object, schema) as KubeObject;
  const unknown = unknownFields({ ...object, metadata: {}, status: {} }, schema);
  const problems = [
    ...identityProblems(resource, object),
    ...unknown.map(({ path, known }) => `${formatPath(path)} is unknown.${didYouMean(String(path.at(-1)), known)}`),
    ...(await specProblems(resource, admitted)),
  ];
  if (problems.length === 0) return admitted;
  const lines = problems.slice(0, MOST_PROBLEMS).map((problem) => `${source}: ${problem}`);
  throw new UsageError(lines.join('\n'));
}

function identityProblems(resource: OwnResource, { apiVersion, metadata }: KubeObject): string[] {
  const { group, nameSchema } = resource;
  const served = servedVersions(resource).map((name) => `${group}/${name}`);
  const [label] = invalidLabel(metadata.labels ?? {}) ?? [];
  const wanted = 'must be lower-case letters, digits and hyphens.';
  return [
    !served.includes(apiVersion) && `apiVersion is ${apiVersion}, but the function serves ${served.join(', ')}.`,
    !NAME.test(metadata.name) && `metadata.name ${wanted}`,
    ...(nameSchema?.safeParse(metadata.name).error?.issues ?? []).map(({ message }) => `metadata.name: ${message}`),
    !NAMESPACE.test(metadata.namespace ?? 'default') && `metadata.namespace ${wanted}`,
    label !== undefined && `metadata.labels.${label} is not a valid label.`,
  ].filter((problem) => problem !== false);
}

async function specProblems(resource: OwnResource, object: KubeObject): Promise<string[]> {
  const { error } = await resource.spec.safeParseAsync(object.spec);
  // Unknown keys have been reported already, with a suggestion.
  const issues = (error?.issues ?? []).filter(({ code }) => code !== 'unrecognized_keys');
  return issues.map((issue) => {
    const path = ['spec', ...issue.path] as (string | number)[];
    const value = valueAt(object, path);
    if (value === undefined && issue.code !== 'custom') return `${formatPath(path)} is missing.`;
    const wantsQuotes = issue.code === 'invalid_type' && issue.expected === 'string' && typeof value !== 'object';
    return `${formatPath(path)}: ${issue.message}${wantsQuotes ? '. Put it in quotes.' : ''}`;
  });
}
