import type { KubeClient } from '../../kube/client.ts';
import { UsageError } from '../../kube/errors.ts';
import { describe, type LiveObject, type ObjectRef } from '../../kube/objects.ts';
import { ledgerInStatus } from '../../reconcile/parent/own-kind.ts';
import { type ClusterChoice, connect } from '../options.ts';
import { kindsCalled, type ServedKind, servedKinds } from './served-kinds.ts';
import { listLines, listParents } from './status-list.ts';
import { reportOn } from './status-report.ts';
import { statusLines } from './status-text.ts';
import { toJson } from './terminal.ts';

export interface PrintStatusOptions extends ClusterChoice {
  namespace?: string;
  allNamespaces?: boolean;
  output: 'text' | 'json';
}

export async function printStatus(target: string, options: PrintStatusOptions): Promise<void> {
  const [, kind, name] = /^([^/]+)(?:\/([^/]+))?$/.exec(target) ?? [];
  const { allNamespaces, output } = options;
  if (!kind) throw new UsageError(`Give a KIND, or a resource as KIND/NAME, such as website/hello, not ${target}.`);
  if (allNamespaces && (name || options.namespace !== undefined))
    throw new UsageError('-A lists a kind in every namespace, so it goes with neither a name nor -n.');
  const print = (facts: object, lines: string[]): unknown =>
    process.stdout.write(output === 'json' ? toJson(facts) : `${lines.join('\n')}\n`);
  const client = await connect(options);
  try {
    const served = await servedKinds(client);
    const kinds = kindsCalled(kind, served);
    const namespace = options.namespace ?? client.connection.namespace;
    if (name) {
      const report = await reportOn(client, await findParent(client, kinds, name, namespace), served);
      print(report, statusLines(report, Date.now()));
    } else {
      const scope = allNamespaces ? undefined : namespace;
      const list = await listParents(client, kinds, scope);
      print({ parents: list.parents }, listLines(list, scope));
    }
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
