// What goes into a chart's templates/, and how the objects there differ from those that `manifests` prints.

import { type JsonObject, recordsAt } from '../../kube/json.ts';
import { groupOf, type KubeObject, sameKind } from '../../kube/objects.ts';
import { labelsOf } from '../installation.ts';
import {
  ACCOUNT,
  CLUSTER_IP_SERVICE,
  CONTAINER_SOURCE,
  CRD,
  DEPLOYMENT,
  DISRUPTION_BUDGET,
  isKnative,
  ROLE,
} from '../installed-kinds.ts';
import { isPolicy } from '../policies/policy.ts';
import { isWebhookConfiguration, webhooksServedBy } from '../webhook-objects.ts';
import { helmLabels } from './helpers.ts';
import { optional, RELEASE_NAMESPACE, scalar, toTemplate, WATCHED_NAMESPACE, when } from './holes.ts';
import { monitoringTemplate } from './monitoring.ts';
import { accountAnnotations, isWorkload, type Workload, watcherWithValues, withValues } from './workload.ts';

/** The installer chooses between these, so a chart holds them all. */
export interface Variants {
  everywhere: KubeObject[];
  confined: KubeObject[];
  /** Confined to namespaces that include the release's own. */
  withHome: KubeObject[];
}

const HAS_POLICIES = 'semverCompare ">=1.30.0-0" $.Capabilities.KubeVersion.Version';

/** Text by file name. Some may be empty. */
export function templatesOf(chart: string, variants: Variants, workloads: Workload[]): Record<string, string> {
  const texts = (objects: KubeObject[]): string[] =>
    objects.map((object) => toTemplate(relabelled(adapted(object, workloads), chart)));
  const byScope = (isWanted: (object: KubeObject) => boolean): string => {
    const of = (variant: keyof Variants): string[] => texts(variants[variant].filter(isWanted));
    const narrow = either('has $.Release.Namespace $.Values.watchNamespaces', of('withHome'), of('confined'));
    return either('$.Values.watchNamespaces', narrow, of('everywhere')).join('');
  };
  const webhookPods = workloads.flatMap(({ webhooks, ...workload }) =>
    webhooks ? withValues({ ...workload, object: webhooks }) : [],
  );
  const policies = (isWanted: (object: KubeObject) => boolean): string =>
    when(
      HAS_POLICIES,
      byScope((object) => isPolicy(object) && isWanted(object)),
    );
  // They are templates, since Helm never upgrades those in crds/.
  const crds = byScope((object) => sameKind(object, CRD)) + policies((object) => !webhooksServedBy(object));
  const working = workloads.filter(({ object }) => !webhooksServedBy(object));
  const scraped = working.filter(({ object }) => sameKind(object, DEPLOYMENT)).map(({ operator }) => operator);
  return {
    'crds.yaml': when('$.Values.crds.install', crds),
    'rbac.yaml': byScope((object) => sameKind(object, ACCOUNT) || groupOf(object) === groupOf(ROLE)),
    'workloads.yaml': texts(working.map(withValues)).join(''),
    'webhooks.yaml':
      policies((object) => !!webhooksServedBy(object)) +
      byScope(
        (object) =>
          isWebhookConfiguration(object) ||
          [CLUSTER_IP_SERVICE, DISRUPTION_BUDGET].some((kind) => sameKind(object, kind)),
      ) +
      texts(webhookPods).join(''),
    'eventing.yaml': byScope((object) => isKnative(object) && !isWorkload(object)),
    'monitoring.yaml': monitoringTemplate(scraped, chart),
  };
}

/** What both have, and then the rest of each under a condition. */
function either(condition: string, then: string[], otherwise: string[]): string[] {
  const common = otherwise.filter((text) => then.includes(text));
  const rest = (all: string[]): string => all.filter((text) => !common.includes(text)).join('');
  return [...common, when(condition, rest(then), rest(otherwise))];
}

/** Without an installation's labels, `deploy` and `undeploy` leave what is Helm's alone. */
function relabelled(object: KubeObject, chart: string): KubeObject {
  const dropped = labelsOf({ name: chart, namespace: RELEASE_NAMESPACE }, chart);
  const kept = Object.entries(object.metadata.labels ?? {}).filter(([key]) => !(key in dropped));
  const labels = { ...Object.fromEntries(kept), ...helmLabels(chart) };
  return { ...object, metadata: { ...object.metadata, labels } };
}

function adapted(object: KubeObject, workloads: Workload[]): KubeObject {
  const { metadata } = object;
  const spec = object.spec as JsonObject;
  const workload = sameKind(object, ACCOUNT) && workloads.find(({ operator }) => operator.name === metadata.name);
  if (workload) return { ...object, metadata: { ...metadata, annotations: accountAnnotations(workload) } };
  if (groupOf(object) === groupOf(ROLE) && metadata.namespace && metadata.namespace !== RELEASE_NAMESPACE) {
    // It may turn out to be the release's own namespace, where the name is taken.
    const name = `${metadata.name}:${metadata.namespace === WATCHED_NAMESPACE ? 'watched' : metadata.namespace}`;
    const roleRef = object.roleRef && { ...object.roleRef, name };
    return { ...object, metadata: { ...metadata, name }, roleRef };
  }
  if (sameKind(object, DISRUPTION_BUDGET)) {
    const policy = optional(`${HAS_POLICIES} | ternary "${spec.unhealthyPodEvictionPolicy}" ""`);
    return { ...object, spec: { ...spec, unhealthyPodEvictionPolicy: policy } };
  }
  if (sameKind(object, CONTAINER_SOURCE)) return watcherWithValues(object, workloads);
  if (isWebhookConfiguration(object)) return { ...object, webhooks: recordsAt(object, ['webhooks']).map(withWatched) };
  return spec ? { ...object, spec: withWatched(spec) } : object;
}

function withWatched(holder: JsonObject): JsonObject {
  const expressions = recordsAt(holder, ['namespaceSelector', 'matchExpressions']);
  if (expressions.length === 0) return holder;
  const matchExpressions = expressions.map((each) =>
    each.operator === 'In' ? { ...each, values: scalar('toJson $.Values.watchNamespaces') } : each,
  );
  return { ...holder, namespaceSelector: { matchExpressions } };
}
