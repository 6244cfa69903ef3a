// A server without a hostname takes one from each request, so a caller chooses where the links in its mails lead.
import { directUrlOf } from './network.ts';
import type { Keycloak } from './spec.ts';

/** Behind a proxy that checks the Host header, it is safe. */
const asksForAnyHost = ({ spec }: Keycloak): boolean => String(spec.options['hostname-strict']) === 'false';

export const saysNothingOfItsHost = (keycloak: Keycloak): boolean =>
  !keycloak.spec.hostname && !asksForAnyHost(keycloak);

export function hostnameOptions(keycloak: Keycloak, keepsAnyHost: boolean): Record<string, string | boolean> {
  const hostname = keycloak.spec.hostname ?? (!keepsAnyHost && !asksForAnyHost(keycloak) && directUrlOf(keycloak));
  return hostname ? { hostname } : { 'hostname-strict': false };
}

export const anyHostWarning = (keycloak: Keycloak) => ({
  type: 'FixedHostname',
  status: false,
  reason: 'NoHostname',
  message:
    'The pods take their hostname from each request, which a caller can forge. Set spec.hostname to the URL that ' +
    `their users know, or to ${directUrlOf(keycloak)} if those are all in the cluster.`,
});
