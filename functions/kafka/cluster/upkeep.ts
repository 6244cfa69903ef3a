// Brings what Kafka stores about itself in line with the spec: its brokers, its metadata.version, and one setting.
import { isDeepStrictEqual } from 'node:util';
import type { Admin } from '../admin/admin.ts';
import { LOGGING, podName, ROLES } from '../model/names.ts';
import { kafkaIn, type Observed } from '../model/observe.ts';
import type { Past } from '../model/record.ts';
import type { KafkaCluster } from '../model/spec.ts';
import { imageOf } from '../pods/template.ts';
import { withDefaults } from './defaults.ts';
import { isRolledOut, type Roster } from './members.ts';

interface State {
  parent: KafkaCluster;
  past: Past;
  observed: Observed;
  roster: Roster;
  /** The brokers that hold a replica. */
  inUse: Set<number>;
}

const MIN_IN_SYNC = 'min.insync.replicas';

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export async function keepUp(
  admin: Admin,
  state: State,
): Promise<{ metadataVersion: number; refused?: string; isUnregistering: boolean }> {
  const { parent, past } = state;
  const isUnregistering = await unregisterRemoved(admin, state);
  // An edit may yet be refused, or go back to an older image.
  const isAccepted = isDeepStrictEqual(past.spec, withDefaults(parent, past).spec);
  if (isAccepted) await keepMinInSync(admin, parent);
  const mayRaise = isAccepted && !isUnregistering && runsItsSpec(state);
  return { ...(await keepMetadataVersion(admin, state, mayRaise)), isUnregistering };
}

/** One that stays registered blocks every later metadata.version. Returns whether there were any. */
async function unregisterRemoved(admin: Admin, { parent, past, observed, inUse }: State): Promise<boolean> {
  const removed = admin.brokers.filter(({ id }) => id >= past.record.broker.replicas && !inUse.has(id));
  const hasPod = (id: number): boolean =>
    observed.pods.some(({ metadata }) => metadata.name === podName(parent, 'broker', id));
  for (const { id, isFenced } of removed) if (isFenced && !hasPod(id)) await admin.unregister(id);
  return removed.length > 0;
}

/** From 4.1, Kafka stores this setting at its first start, and ignores server.properties from then on. */
async function keepMinInSync(admin: Admin, { spec }: KafkaCluster): Promise<void> {
  const wanted = spec.config[MIN_IN_SYNC];
  if (wanted === undefined) return;
  const stored = (await admin.clusterSettings())[MIN_IN_SYNC];
  if (stored && Number(stored) !== Number(wanted)) await admin.changeClusterSettings({ [MIN_IN_SYNC]: String(wanted) });
}

/** While a template is held, its pods are current and may still run another image. */
const runsItsSpec = ({ parent, past, observed, roster }: State): boolean =>
  ROLES.every(
    (role) =>
      isRolledOut(roster, role) &&
      kafkaIn(observed.sets[role]?.spec?.template.spec)?.image === imageOf(parent, past.record),
  );

async function keepMetadataVersion(
  admin: Admin,
  { parent, observed }: State,
  mayRaise: boolean,
): Promise<{ metadataVersion: number; refused?: string }> {
  const { level, supported } = await admin.metadataVersion();
  // Release 0.1.0, whose pods lack this, left the level to the user, who may have kept a way back on purpose.
  const isOursToRaise = !!observed.sets.broker?.spec?.template.metadata?.annotations?.[LOGGING];
  const wanted = parent.spec.metadataVersion ?? (isOursToRaise ? supported : level);
  if (!mayRaise || wanted <= level) return { metadataVersion: level };
  return admin.raiseMetadataVersion(wanted).then(
    () => ({ metadataVersion: wanted }),
    (error: unknown) => ({
      metadataVersion: level,
      refused: `metadata.version cannot be raised to ${wanted}. ${messageOf(error)}`,
    }),
  );
}
