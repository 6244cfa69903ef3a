import { CRD } from '../definition/crd.ts';
import type { KubeClient } from '../kube/client.ts';
import { recordsAt } from '../kube/json.ts';

/** The API server holds up each create for two seconds while the kind's CRD is less than five seconds established. */
export async function backdate(client: KubeClient, name: string): Promise<void> {
  const ref = { ...CRD, name };
  const index = recordsAt(await client.get(ref), ['status', 'conditions']).findIndex(
    ({ type }) => type === 'Established',
  );
  const path = `/status/conditions/${index}/lastTransitionTime`;
  await client.patch(ref, [{ op: 'replace', path, value: '2020-01-01T00:00:00Z' }], { subresource: 'status' });
}
