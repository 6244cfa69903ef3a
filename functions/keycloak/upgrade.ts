// When old and new pods cannot run side by side. These are the rules of `kc.sh update-compatibility` in 26.7, which
// has them in the implementations of CompatibilityMetadataProvider.
import { isDeepStrictEqual } from 'node:util';
import type { Container, Live, PodSpec } from 'stillpoint';
import { optionsIn } from './options.ts';
import { serverIn } from './workload.ts';

/** Options on which all pods must agree. The cache's can also be spelled as those of a provider. */
const SHARED_OPTIONS = [
  /^db(-schema|-url-host|-url-port|-url-database)?$/,
  /^cache(-stack|-config-file|-embedded-mtls-enabled|-remote-host|-remote-port)?$/,
  /^spi-cache-embedded-.*-(stack|config-file|owners)$/,
  /^spi-cache-remote-.*-(hostname|port)$/,
  /^spi-jgroups-mtls-.*-(activated|enabled)$/,
];

/** Features that must be on in all pods or in none, with their types. `features=preview` turns on a whole type. */
const SHARED_FEATURES = {
  'persistent-user-sessions': 'default',
  stateless: 'preview',
  'multi-site': 'optional',
  clusterless: 'experimental',
};

/** @param restarts Whether the live StatefulSet is about to take this pod. */
export function mustStopFirst(set: Live<'StatefulSet'> | undefined, pod: PodSpec, restarts: boolean): boolean {
  if (!set) return false;
  const { metadata, spec, status } = set;
  // Whoever scales to 0 does so to keep old and new pods apart.
  if (spec?.replicas === 0 && status?.replicas) return true;
  // Until its controller has seen the zero, a pod may still be on its way.
  const isStopped = spec?.replicas === 0 && status?.observedGeneration === metadata.generation;
  const [old, next] = [serverIn(spec?.template.spec), serverIn(pod)];
  if (!restarts || isStopped || !old || !next) return false;
  return !imageRolls(old.image, next.image) || !isDeepStrictEqual(sharedBy(old), sharedBy(next));
}

/** Only to a patch release that is no older. An image whose tag names no release could hold any. */
function imageRolls(old = '', next = ''): boolean {
  const [from, to] = [old, next].map((image) => /:(?<minor>\d+\.\d+)\.(?<patch>\d+)[^/:@]*(@|$)/.exec(image)?.groups);
  return from && to ? from.minor === to.minor && Number(from.patch) <= Number(to.patch) : old === next;
}

/** What a pod must have in common with the others. */
function sharedBy({ env }: Container): unknown {
  const options = optionsIn(env);
  const [enabled = [], disabled = []] = ['features', 'features-disabled'].map((name) => options.get(name)?.split(','));
  const isOn = (feature: string, type: string): boolean => {
    const own = options.get(`feature-${feature}`);
    if (own) return own !== 'disabled';
    const isNamed = enabled.some((one) => one.split(':')[0] === feature || one === type);
    return !disabled.includes(feature) && (isNamed || type === 'default');
  };
  return {
    options: new Map([...options].filter(([name]) => SHARED_OPTIONS.some((shared) => shared.test(name)))),
    // Keycloak passes over a whole URL, but another host in it is another database all the same.
    url: options.get('db-url')?.split('?')[0],
    features: Object.entries(SHARED_FEATURES).map(([feature, type]) => isOn(feature, type)),
    hasOldLogin: enabled.includes('login:v1') || options.get('feature-login') === 'v1',
  };
}
