// A person who logs in to an application, by the authorization code flow.
import { Agent, fetch } from 'undici';

export const CALLBACK = 'https://cart.example.com/callback';

export interface Site {
  /** Of the realm, as this process reaches it. */
  url: string;
  /** The values of the client's Secret. */
  client: Record<string, string>;
  /** Options for TLS. */
  connect?: object;
}

/** With a new connection each time, since a pod's last one may outlive it. */
const send = ({ url, connect }: Site, path: string, init = {}) =>
  fetch(`${url}${path}`, { redirect: 'manual', dispatcher: new Agent({ connect, pipelining: 0 }), ...init });

export async function tokensFor(site: Site, grant: Record<string, string>) {
  const client = { client_id: site.client['client-id'], client_secret: site.client['client-secret'] };
  const body = new URLSearchParams({ ...client, ...grant });
  return (await send(site, '/protocol/openid-connect/token', { method: 'POST', body })).json();
}

/** Returns the application's tokens, or undefined if the form is shown again. */
export async function logIn(site: Site, person: { username: string; password: string }) {
  const request = {
    client_id: site.client['client-id'],
    redirect_uri: CALLBACK,
    response_type: 'code',
    scope: 'openid',
  };
  const page = await send(site, `/protocol/openid-connect/auth?${new URLSearchParams(request)}`);
  const html = await page.text();
  const [action] = /\/login-actions\/authenticate\?[^"]+/.exec(html) ?? [];
  if (!action) throw new Error(`The login page has no form, and the status ${page.status}: ${html.slice(-500)}`);
  const cookie = page.headers.getSetCookie().map((line) => line.split(';')[0]);
  const answer = await send(site, action.replaceAll('&amp;', '&'), {
    method: 'POST',
    headers: { cookie: cookie.join('; ') },
    body: new URLSearchParams(person),
  });
  const code = new URL(answer.headers.get('location') ?? CALLBACK).searchParams.get('code');
  return code ? tokensFor(site, { grant_type: 'authorization_code', code, redirect_uri: CALLBACK }) : undefined;
}
