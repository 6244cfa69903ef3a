import { RELEASE_ANNOTATION } from '../../definition/names.ts';
import { describe, type LiveObject, refOf } from '../../kube/objects.ts';
import type { Controller } from '../context/controller.ts';
import { Unavailable } from '../context/interruptions.ts';

/** A rollback makes an older release the installed one, so the cluster is asked, and no number is compared. */
export async function assertInstalled({ client, namespace, release }: Controller, parent: LiveObject): Promise<void> {
  if (!release) return;
  const account = await client.get({ apiVersion: 'v1', kind: 'ServiceAccount', namespace, name: release.account });
  const installed = account?.metadata.annotations?.[RELEASE_ANNOTATION] ?? release.id;
  if (installed === release.id) return;
  throw new Unavailable(
    `${describe(refOf(parent))} is left to release ${installed}, which has replaced ${release.id}. If that was ` +
      `rolled back by hand: kubectl annotate serviceaccount ${release.account} -n ${namespace} --overwrite ${RELEASE_ANNOTATION}=${release.id}`,
  );
}
