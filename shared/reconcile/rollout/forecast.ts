// How a new release would reach the parents whose pods it restarts, if all went well. Pure.
import type { RolloutSettings } from '../../definition/definition.ts';
import { type KubeObject, qualifiedName } from '../../kube/objects.ts';
import type { RolloutRecord } from '../parent/ledger.ts';
import { gateFor, initialState, inWaveOrder, waveSize } from './waves.ts';

export interface Restarting {
  parent: KubeObject;
  /** From an earlier release. */
  record?: RolloutRecord;
  isReady: boolean;
}

/** Parents by qualified name. */
export interface Forecast {
  atOnce: string[];
  waves: string[][];
  /** By their own annotations. */
  held: { parent: string; reason: string; message: string }[];
}

/** @param fleetSize How many parents the function has, restarting or not. */
export function forecast(
  restarting: readonly Restarting[],
  fleetSize: number,
  settings: RolloutSettings | false,
  now: number,
): Forecast {
  const nameOf = ({ parent }: Restarting): string => qualifiedName(parent.metadata);
  if (!settings) return { atOnce: restarting.map(nameOf), waves: [], held: [] };

  const state = initialState('', { ...settings, paused: false });
  const found: Forecast = { atOnce: [], waves: [], held: [] };
  const waiting: { name: string; record: { wasReady: boolean } }[] = [];
  for (const one of restarting) {
    const [name, gate] = [nameOf(one), gateFor(one.parent, one.record, state, now)];
    if (gate.isOpen) found.atOnce.push(name);
    else if (gate.reason === 'Waiting') waiting.push({ name, record: { wasReady: one.isReady } });
    else found.held.push({ parent: name, reason: gate.reason, message: gate.message });
  }
  for (let rest = inWaveOrder(waiting), proofs = 0; rest.length > 0; ) {
    const wave = rest.splice(0, waveSize(settings, proofs, fleetSize));
    found.waves.push(wave.map(({ name }) => name));
    proofs += wave.filter(({ record }) => record.wasReady).length;
  }
  return found;
}
