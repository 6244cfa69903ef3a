// Whether an object that exists is of the same application as a desired one. A name proves nothing.
import { digest } from '../../apply/digest.ts';
import { isRecord, valueAt } from '../../kube/json.ts';
import { hasLabels, type Labels } from '../../kube/labels.ts';
import { type KubeObject, kindKey } from '../../kube/objects.ts';

/** What tells one application's object from another's. */
export interface Traits {
  /** A digest of the selector of its pods. */
  selector?: string;
  /** Without Stillpoint's own. */
  labels: Labels;
  /** A digest of a ConfigMap's keys. */
  keys?: string;
}

const IDENTIFYING_LABELS = ['app', 'app.kubernetes.io/name', 'app.kubernetes.io/instance'];
const PACKAGE_LABELS = ['app.kubernetes.io/name', 'app.kubernetes.io/instance', 'app.kubernetes.io/managed-by'];

const isFilled = (value: unknown): boolean =>
  isRecord(value) ? Object.values(value).some(isFilled) : Array.isArray(value) ? value.length > 0 : value !== undefined;

export function traitsOf(object: KubeObject): Traits {
  // The API server makes up a Job's selector.
  const isJob = kindKey(object) === 'batch/Job';
  const selector = isJob
    ? undefined
    : (valueAt(object, ['spec', 'selector']) ?? valueAt(object, ['spec', 'podSelector']));
  const data = kindKey(object) === '/ConfigMap' ? [object.data, object.binaryData] : [];
  const keys = data.flatMap((values) => Object.keys(values ?? {})).sort();
  const labels = Object.entries(object.metadata.labels ?? {}).filter(([key]) => !key.startsWith('stillpoint.dev/'));
  return {
    selector: isFilled(selector) ? digest(selector) : undefined,
    labels: Object.fromEntries(labels),
    keys: keys.length > 0 ? digest(keys) : undefined,
  };
}

export function isSameApplication(desired: Traits, live: Traits): boolean {
  if (desired.selector || live.selector) return desired.selector === live.selector;
  const hasOurLabels = Object.keys(desired.labels).length > 0 && hasLabels(live.labels, desired.labels);
  if (hasOurLabels && IDENTIFYING_LABELS.some((key) => key in desired.labels)) return true;
  const differs = (key: string): boolean => key in live.labels && live.labels[key] !== desired.labels[key];
  // A label such as `team` is no match for one that names an application.
  if (hasOurLabels) return !IDENTIFYING_LABELS.some(differs);
  // Nor is a key such as `config.yaml` for the labels of a package, as Helm installs it.
  const namesAnother = PACKAGE_LABELS.some(differs) || ('app' in desired.labels && differs('app'));
  return !namesAnother && !!desired.keys && desired.keys === live.keys;
}
