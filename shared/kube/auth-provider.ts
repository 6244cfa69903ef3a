// Few kubeconfigs have an `auth-provider`, and these are slow to load, so import this lazily.
// The package's index would bring every generated API with it.
import { AzureAuth } from '@kubernetes/client-node/dist/azure_auth.js';
import { ExecAuth } from '@kubernetes/client-node/dist/exec_auth.js';
import { FileAuth } from '@kubernetes/client-node/dist/file_auth.js';
import { GoogleCloudPlatformAuth } from '@kubernetes/client-node/dist/gcp_auth.js';
import { OpenIDConnectAuth } from '@kubernetes/client-node/dist/oidc_auth.js';

/** The Authorization header. A token that has expired is refreshed, in `authProvider` itself. */
export async function authorizationFrom(authProvider: unknown): Promise<string | undefined> {
  const user = { name: 'user', authProvider };
  const headers: Record<string, string> = {};
  await [new OpenIDConnectAuth(), new GoogleCloudPlatformAuth(), new AzureAuth(), new ExecAuth(), new FileAuth()]
    .find((provider) => provider.isAuthProvider(user))
    ?.applyAuthentication(user, { headers });
  return headers.Authorization;
}
