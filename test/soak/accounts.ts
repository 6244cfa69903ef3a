import { listen } from '../../shared/local/knative/wire.ts';

/** The world outside the cluster: one account for each tenant's uid, which holds its release. */
export async function startAccounts() {
  const releases = new Map<string, number>();
  const service = { releases, calls: 0 };
  const endpoint = await listen(async (request) => {
    const uid = new URL(request.url).pathname.slice(1);
    service.calls++;
    if (request.method === 'PUT') releases.set(uid, Number(await request.text()));
    else releases.delete(uid);
    return new Response(null, { status: 204 });
  });
  /** Returns the way back to this moment. */
  function backUp() {
    const saved = [...releases];
    return () => {
      releases.clear();
      for (const [uid, release] of saved) releases.set(uid, release);
    };
  }
  return Object.assign(service, endpoint, { backUp });
}
