// Where events come from: the Broker, the two shared ApiServerSources and the PingSources.
import { sweepIntervalOf } from '../definition/check-settings.ts';
import type { FunctionDefinition } from '../definition/definition.ts';
import { ALARM_DATA, alarmSourceOf, sweepSourceOf } from '../definition/names.ts';
import { valueAt } from '../kube/json.ts';
import { type KubeObject, sameKind } from '../kube/objects.ts';
import { headOf, type Installation } from './installation.ts';
import { ACCOUNT, API_SERVER_SOURCE, BROKER, PING_SOURCE } from './kinds.ts';
import { rolesOf, sourceGrants } from './rbac.ts';
import { fewestWatches, type Mode, selectorOf, type Watch } from './watches.ts';

/** Tells our sources' events from others' on a Broker that we share. */
export const INSTALLATION_EXTENSION = 'stillpointinstallation';

const SOURCE_SUFFIX: Record<Mode, string> = { Resource: 'resources', Reference: 'references' };

export const brokerOf = ({ broker, name }: Installation): string => broker ?? name;
export const sinkOf = (installation: Installation): object => ({ ref: { ...BROKER, name: brokerOf(installation) } });
/** The PingSource with which `deploy` causes one sweep of every function. */
export const firstSweepSourceOf = ({ name }: Installation): string => `${name}-sweep-now`;

/** The objects that an installation's functions share. */
export function sharedObjects(
  wanted: readonly Watch[],
  functionNames: readonly string[],
  installation: Installation,
): KubeObject[] {
  const watches = fewestWatches(wanted);
  const account = `${installation.name}-sources`;
  const modes = (['Resource', 'Reference'] as const).filter((mode) => watches.some((each) => each.mode === mode));
  return [
    ...(installation.broker ? [] : [ownBroker(installation)]),
    headOf(ACCOUNT, account, installation),
    ...rolesOf(account, sourceGrants(watches, installation), installation),
    ...modes.map((mode) => ({
      ...headOf(API_SERVER_SOURCE, `${installation.name}-${SOURCE_SUFFIX[mode]}`, installation),
      spec: {
        mode,
        serviceAccountName: account,
        ...namespaceSelection(installation),
        resources: watches.filter((each) => each.mode === mode).map((each) => resourceEntry(each, functionNames)),
        ...(installation.broker && { ceOverrides: { extensions: { [INSTALLATION_EXTENSION]: installation.name } } }),
        sink: sinkOf(installation),
      },
    })),
  ];
}

function ownBroker(installation: Installation): KubeObject {
  const broker = headOf(BROKER, installation.name, installation);
  broker.metadata.annotations = {
    'eventing.knative.dev/broker.class': 'MTChannelBasedBroker',
    // Otherwise a source waits for each delivery, and one slow parent holds back every other of its kind.
    'messaging.knative.dev/async-handler': 'true',
  };
  return broker;
}

function resourceEntry(watch: Watch, functionNames: readonly string[]): object {
  const selector = selectorOf(watch, functionNames);
  return { apiVersion: watch.apiVersion, kind: watch.kind, ...(selector && { selector }) };
}

/** No selector means the source's own namespace, and an empty one means all. */
function namespaceSelection({ namespace, watchNamespaces: values }: Installation): object {
  if (!values) return { namespaceSelector: {} };
  if (values.length === 1 && values[0] === namespace) return {};
  return { namespaceSelector: { matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'In', values }] } };
}

export function pingSource(name: string, spec: object, installation: Installation, operatorName?: string): KubeObject {
  return {
    ...headOf(PING_SOURCE, name, installation, operatorName),
    spec: { ...spec, timezone: 'UTC', sink: sinkOf(installation) },
  };
}

/** @param alarmSchedule Left out of printed manifests, so that applying them again leaves the function's own. */
export function pingSourcesOf(
  { name, settings }: FunctionDefinition,
  installation: Installation,
  operatorName: string,
  alarmSchedule?: string,
): KubeObject[] {
  const minutes = sweepIntervalOf(settings) / 60_000;
  const schedule = minutes < 60 ? `*/${minutes} * * * *` : `0 */${minutes / 60} * * *`;
  const alarm = {
    ...(alarmSchedule && { schedule: alarmSchedule }),
    contentType: 'application/json',
    data: ALARM_DATA,
  };
  return [
    pingSource(sweepSourceOf(name), { schedule }, installation, operatorName),
    pingSource(alarmSourceOf(name), alarm, installation, operatorName),
  ];
}

export const isAlarm = (object: KubeObject): boolean =>
  sameKind(object, PING_SOURCE) && valueAt(object, ['spec', 'data']) === ALARM_DATA;
