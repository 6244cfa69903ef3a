// Kubernetes takes a new image for a Pod in place. Its containers then restart while it still says that it is ready, and whoever
// restarts pods one by one goes on to the next at once. So under `recreate` the image counts as immutable.
import type { Change, Intent } from '../../apply/change.ts';
import { assertValidAlone } from '../../apply/valid-alone.ts';
import type { ObjectClient } from '../../kube/client.ts';
import { formatPath } from '../../kube/json.ts';
import { kindKey } from '../../kube/objects.ts';

export const isReplaceablePod = ({ desired, recreate, partial }: Intent): boolean =>
  kindKey(desired) === '/Pod' && !!recreate && !partial;

export async function replacingPod(client: ObjectClient, intent: Intent, change: Change): Promise<Change> {
  if (change.action !== 'update' || !isReplaceablePod(intent)) return change;
  const { live, differences } = change;
  const images = differences.filter(({ path }) => path[0] === 'spec' && path.at(-1) === 'image');
  if (images.length === 0) return change;
  await assertValidAlone(client, intent.desired, live, true);
  return {
    ...intent,
    action: 'recreate',
    live,
    differences,
    immutableFields: images.map(({ path }) => formatPath(path)),
  };
}
