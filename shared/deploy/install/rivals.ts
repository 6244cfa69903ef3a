// Two installations of one function share no fence and no Lease. They would undo each other, and run each effect twice.
import type { FunctionDefinition } from '../../definition/definition.ts';
import type { KubeClient } from '../../kube/client.ts';
import { hasCode, UsageError } from '../../kube/errors.ts';
import { type Installation, SERVES_LABEL } from '../installation.ts';
import { ACCOUNT } from '../installed-kinds.ts';
import { functionsIn, recordedMember } from '../member.ts';

export async function refuseRivals(
  client: KubeClient,
  functions: readonly FunctionDefinition[],
  { namespace: home, watchNamespaces: ours }: Installation,
): Promise<void> {
  if (functions.length === 0) return;
  // A user who is confined to some namespaces cannot look.
  const accounts = await client
    .list(ACCOUNT, { selector: SERVES_LABEL })
    .catch((error: unknown) => (hasCode(error, 403) ? [] : Promise.reject(error)));
  for (const account of accounts.filter(({ metadata }) => metadata.namespace !== home)) {
    const member = recordedMember(account);
    if (!member) continue;
    const theirs = member.watchNamespaces;
    const overlaps = !ours || !theirs || ours.some((namespace) => theirs.includes(namespace));
    const rival = functionsIn(member).find(({ name, parent }) =>
      functions.some((fn) => fn.name === name && (overlaps || !parent.namespaced)),
    );
    if (!rival) continue;
    throw new UsageError(
      `${rival.name} is installed in the namespace ${account.metadata.namespace} too, and both would act on the same ` +
        'resources. Deploy it there, undeploy it there first, or give each its own namespaces with --watch.',
    );
  }
}
