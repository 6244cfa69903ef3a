// An installation is a named group of operators in one namespace. Those on Knative share a Broker and its sources.
import { UsageError } from '../kube/errors.ts';
import type { Labels } from '../kube/labels.ts';
import type { KubeObject, TypeRef } from '../kube/objects.ts';
import type { Source } from './watches.ts';

const DEFAULT_INSTALLATION = 'stillpoint';

/** What all the functions of an installation must agree on, because their sources do. */
export interface Installation {
  name: string;
  namespace: string;
  /** Sorted. Left out, every namespace is watched. */
  watchNamespaces?: readonly string[];
  /** An existing Broker in `namespace`. Left out, the installation has its own. */
  broker?: string;
  /** Left out, our own watcher has only the kinds that an ApiServerSource cannot watch. */
  source?: 'builtin';
  /** For a chart, whose `watchNamespaces` only stand for the real ones: `namespace` is among those. */
  isHomeWatched?: true;
}

export interface InstallationOptions extends Omit<Installation, 'name' | 'source'> {
  source?: Source;
  installation?: string;
}

// These are stored in users' clusters. They differ from the label on children, by which orphans are pruned.
const NAME_LABEL = 'stillpoint.dev/installation';
const NAMESPACE_LABEL = 'stillpoint.dev/installation-namespace';
/** The operator, or lone function, that an object serves. Shared objects have none. */
export const SERVES_LABEL = 'stillpoint.dev/serves';

const NAMESPACE_NAME = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/;
// Knative makes labels from the names that are built on this one, so it leaves room for a suffix.
const INSTALLATION_NAME = /^[a-z]([a-z0-9-]{0,38}[a-z0-9])?$/;

export function installationOf(options: InstallationOptions): Installation {
  const { installation: name = DEFAULT_INSTALLATION, namespace, broker, source, isHomeWatched } = options;
  const watched = [...new Set(options.watchNamespaces)].sort();
  if (!INSTALLATION_NAME.test(name)) throw badName('an installation', name, 40);
  for (const candidate of [namespace, ...watched]) {
    if (!NAMESPACE_NAME.test(candidate)) throw badName('a namespace', candidate, 63);
  }
  if (broker !== undefined && !NAMESPACE_NAME.test(broker)) throw badName('a Broker', broker, 63);
  return {
    name,
    namespace,
    ...(watched.length > 0 && { watchNamespaces: watched }),
    ...(broker && { broker }),
    ...(isHomeWatched && { isHomeWatched }),
    ...(source === 'builtin' && { source }),
  };
}

const badName = (what: string, name: string, longest: number): UsageError =>
  new UsageError(
    `${JSON.stringify(name)} cannot name ${what}. Use up to ${longest} lower-case letters, digits and inner hyphens.`,
  );

/** Every object of the installation has these, except what outlives it: its Namespace, and its CRDs with their policies. */
export const identityOf = ({ name, namespace }: Installation): Labels => ({
  [NAME_LABEL]: name,
  [NAMESPACE_LABEL]: namespace,
});

export const labelsOf = (installation: Installation, operatorName?: string): Labels => ({
  'app.kubernetes.io/managed-by': 'stillpoint',
  ...identityOf(installation),
  ...(operatorName && { [SERVES_LABEL]: operatorName }),
});

/** The type and metadata of an object in the installation's namespace. */
export const headOf = (type: TypeRef, name: string, installation: Installation, operatorName?: string): KubeObject => ({
  ...type,
  metadata: { name, namespace: installation.namespace, labels: labelsOf(installation, operatorName) },
});
