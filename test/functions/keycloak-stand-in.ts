// Answers for the admin API of any Keycloak's Service. It stores what it is sent, so test/servers has the same stories.
import { onTestFinished, vi } from 'vitest';

/**
 * @param held The realms and clients by their paths, such as `shop` and `shop/clients/ID`.
 * @param interfere Is given each request, and may answer it instead.
 */
export function standInForKeycloak(held, interfere = (_request: Request): Response | undefined => undefined) {
  const requests: URL[] = [];
  const { fetch } = globalThis;
  vi.stubGlobal('fetch', async (url, init) => {
    const { hostname, pathname } = new URL(url);
    if (!hostname.endsWith('.svc')) return fetch(url, init);
    requests.push(new URL(url));
    const answer = interfere(new Request(url, { method: init.method, headers: init.headers }));
    if (answer) return answer;
    if (pathname.endsWith('/token')) return Response.json({ access_token: 'a.e30.c' });
    const path = pathname.replace(/.*\/admin\/realms\/|\/$/g, '');
    if (init.method === 'GET') {
      const clients = Object.entries(held).flatMap(([key, one]) => (key.startsWith(`${path}/`) ? [one] : []));
      const found = path.endsWith('/clients') ? clients : held[path];
      return Response.json(found ?? {}, { status: found ? 200 : 404 });
    }
    if (init.method === 'DELETE') delete held[path];
    if (init.method === 'PUT') held[path] = { ...held[path], ...JSON.parse(init.body) };
    if (init.method === 'POST') held[`${path}/new`] = { id: 'new', ...JSON.parse(init.body) };
    return new Response(null, { status: 204, headers: { location: `${url}/new` } });
  });
  onTestFinished(() => void vi.unstubAllGlobals());
  return requests;
}
