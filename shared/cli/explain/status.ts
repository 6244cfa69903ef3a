import type { KubeClient } from '../../kube/client.ts';
import { UsageError } from '../../kube/errors.ts';
import { describe, type LiveObject, type ObjectRef } from '../../kube/objects.ts';
import { ledgerInStatus } from '../../reconcile/parent/own-kind.ts';
import { type ClusterChoice, connect } from '../options.ts';
import { kindsCalled, type ServedKind, servedKinds } from './served-kinds.ts';
import { reportOn } from './status-report.ts';
import { statusLines } from './status-text.ts';
import { toJson } from './terminal.ts';

export interface StatusOptions extends ClusterChoice {
  namespace?: string;
  output: 'text' | 'json';
}

export async function printStatus(target: string, options: StatusOptions): Promise<void> {
  const [, kind, name] = /^([^/]+)\/([^/]+)$/.exec(target) ?? [];
  if (!kind || !name) throw new UsageError(`Name the resource as KIND/NAME, such as website/hello, not as ${target}.`);
  const client = await connect(options);
  try {
    const served = await servedKinds(client);
    const parent = await findParent(
      client,
      kindsCalled(kind, served),
      name,
      options.namespace ?? client.connection.namespace,
    );
    const report = await reportOn(client, parent, served);
    process.stdout.write(
      options.output === 'json' ? toJson(report) : `${statusLines(report, Date.now()).join('\n')}\n`,
    );
  } finally {
    client.connection.close();
  }
}

/** Where two groups have a kind of this name, the object that a function has reconciled is meant. */
async function findParent(
  client: KubeClient,
  kinds: ServedKind[],
  name: string,
  namespace: string,
): Promise<LiveObject> {
  const refs = kinds.map(({ apiVersion, kind, namespaced }) => ({
    apiVersion,
    kind,
    name,
    ...(namespaced && { namespace }),
  }));
  const found = (await Promise.all(refs.map((ref) => client.get(ref)))).filter((object) => object !== undefined);
  const parent = found.find(ledgerInStatus) ?? found[0];
  if (parent) return parent;
  const [ref] = refs as [ObjectRef];
  throw new UsageError(`${describe(ref)} does not exist.${ref.namespace ? ' For another namespace, use -n.' : ''}`);
}
