// The address of the Broker, and the PingSources.
import { sweepIntervalOf } from '../definition/check-settings.ts';
import type { FunctionDefinition } from '../definition/definition.ts';
import { ALARM_DATA, alarmSourceOf, sweepSourceOf } from '../definition/names.ts';
import { valueAt } from '../kube/json.ts';
import { type KubeObject, sameKind } from '../kube/objects.ts';
import { headOf, type Installation } from './installation.ts';
import { BROKER, PING_SOURCE } from './installed-kinds.ts';

/** Tells our sources' events from others' on a Broker that we share. */
export const INSTALLATION_EXTENSION = 'stillpointinstallation';

export const brokerOf = ({ broker, name }: Installation): string => broker ?? name;
export const sinkOf = (installation: Installation): object => ({ ref: { ...BROKER, name: brokerOf(installation) } });
/** The ContainerSource of our own watcher, and the Service in front of it. */
export const watcherOf = ({ name }: Installation): string => `${name}-watcher`;
/** The PingSource with which `deploy` causes one sweep of every function. */
export const firstSweepSourceOf = ({ name }: Installation): string => `${name}-sweep-now`;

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
