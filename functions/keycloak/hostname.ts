// A server without a hostname takes one from each request, so a caller chooses where the links in its mails lead.
import { PermanentError } from 'stillpoint';
import { directUrlOf } from './network.ts';
import type { Keycloak } from './spec.ts';

type OptionNames = { has(option: string): boolean };

/** Behind a proxy that checks the Host header, it is safe. */
const asksForAnyHost = ({ spec }: Keycloak): boolean => String(spec.options['hostname-strict']) === 'false';

export function hostnameOptions(keycloak: Keycloak, revision: number): Record<string, string | boolean> {
  const hostname = keycloak.spec.hostname ?? (revision >= 3 && !asksForAnyHost(keycloak) && directUrlOf(keycloak));
  return hostname ? { hostname } : { 'hostname-strict': false };
}

/**
 * For pods that run without a hostname, the warning to show. Their users may come by any name, and a guess would change
 * the issuer and lock them all out. So an edit that would bring the default is refused.
 */
export function checkHostname(keycloak: Keycloak, running: OptionNames | undefined, next: OptionNames) {
  if (!running || running.has('hostname') || keycloak.spec.hostname || asksForAnyHost(keycloak)) return [];
  const message =
    'The pods take their hostname from each request, which a caller can forge. Set spec.hostname to the URL that ' +
    `their users know, or to ${directUrlOf(keycloak)} if those are all in the cluster.`;
  if (next.has('hostname')) throw new PermanentError(message, { reason: 'NoHostname' });
  return [{ type: 'FixedHostname', status: false, reason: 'NoHostname', message }];
}
