import type { FunctionDefinition } from '../../definition/definition.ts';
import { SERVES_LABEL } from '../../deploy/installation.ts';
import { ACCOUNT } from '../../deploy/installed-kinds.ts';
import { recordedMember } from '../../deploy/member.ts';
import { loadFunction } from '../../files/load-function.ts';
import type { KubeClient } from '../../kube/client.ts';
import { hasCode, UsageError } from '../../kube/errors.ts';
import { toSelector } from '../../kube/labels.ts';
import type { LiveObject } from '../../kube/objects.ts';
import type { Controller } from '../../reconcile/context/controller.ts';
import { pause, progressOf, resume } from '../../reconcile/rollout/fleet.ts';
import { readConfig } from '../../runtime/config.ts';
import { warn } from '../install-options.ts';
import { connect } from '../options.ts';
import { type RolloutPlace, rolloutCommand } from '../rollout-command.ts';
import { type RolloutReport, reportOnRollout, rolloutLines } from './rollout-report.ts';
import { toJson } from './terminal.ts';

export interface RolloutOptions extends RolloutPlace {
  output: 'text' | 'json';
}

const ACTIONS = { status: progressOf, pause, resume };

export async function runRollout(verb: keyof typeof ACTIONS, file: string, options: RolloutOptions): Promise<void> {
  const { operator } = await loadFunction(file);
  const staged = operator.functions.filter(({ settings }) => settings.rollout);
  if (staged.length === 0) throw new UsageError(`${operator.name} has no function whose releases are staged.`);
  const client = await connect(options);
  try {
    const { isInstalled, ...place } = await placeOf(client, operator.name, options.namespace);
    const controllerOf = (fn: FunctionDefinition): Controller => ({
      ...place,
      fn,
      client,
      now: () => client.serverTime(),
      log: ({ message }) => warn(message),
    });
    const rollouts: RolloutReport[] = [];
    for (const fn of staged) rollouts.push(reportOnRollout(fn.name, await ACTIONS[verb](controllerOf(fn))));
    if (!isInstalled && !rollouts.some(({ release }) => release))
      warn(
        `${operator.name} is not installed in the namespace ${place.namespace}. If it runs elsewhere, give --namespace.`,
      );
    const resuming = rolloutCommand('resume', file, options);
    const text = rollouts.flatMap((report) => rolloutLines(report, resuming)).join('\n');
    process.stdout.write(options.output === 'json' ? toJson({ rollouts }) : `${text}\n`);
  } finally {
    client.connection.close();
  }
}

/** An installed operator has it on its account. For one under `serve`, it is found as `serve` finds it. */
async function placeOf(
  client: KubeClient,
  name: string,
  given: string | undefined,
): Promise<Pick<Controller, 'namespace' | 'watched'> & { isInstalled: boolean }> {
  const config = readConfig(process.env);
  const home = given ?? config.namespace ?? client.connection.namespace;
  const accountsIn = (namespace: string | undefined): Promise<LiveObject[] | undefined> =>
    client.list(ACCOUNT, { namespace, selector: toSelector({ [SERVES_LABEL]: name }) }).then(
      (accounts) => accounts.filter(recordedMember),
      (error: unknown) => (hasCode(error, 403) ? undefined : Promise.reject(error)),
    );
  const accounts = (await accountsIn(given ?? config.namespace)) ?? (await accountsIn(home)) ?? [];
  const namespaces = accounts.map(({ metadata }) => metadata.namespace);
  if (accounts.length > 1)
    throw new UsageError(`${name} is installed in ${namespaces.join(' and ')}. Choose one with --namespace.`);
  const member = accounts[0] && recordedMember(accounts[0]);
  return {
    namespace: namespaces[0] ?? home,
    watched: member ? member.watchNamespaces : config.watched,
    isInstalled: !!member,
  };
}
