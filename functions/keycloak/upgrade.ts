// When old and new pods cannot run side by side. These are the rules of `kc.sh update-compatibility` in 26.7, which
// has them in the implementations of CompatibilityMetadataProvider.
import { isDeepStrictEqual } from 'node:util';
import type { Container, Live } from 'stillpoint';
import { optionsIn } from './options.ts';
import type { ChosenTemplate } from './revision.ts';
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

type Set = Live<'StatefulSet'> | undefined;

export function mustStopFirst({ template, isEdited }: ChosenTemplate, set: Set): boolean {
  if (!set?.status?.replicas) return false;
  // The StatefulSet takes the new template with zero replicas, and stays there until its pods have gone.
  if (set.spec?.replicas === 0) return true;
  const [old, next] = [serverIn(set.spec?.template.spec), serverIn(template.spec)];
  if (!old || !next) return false;
  // Without an edit, a difference is a variable that someone else has added, and would stop the pods again and again.
  return !imageRolls(old.image, next.image) || (isEdited && !isDeepStrictEqual(sharedBy(old), sharedBy(next)));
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
