import { expect, test } from 'vitest';
import { SweepGate } from '../../shared/hosts/watcher/sweep-gate.ts';

test('sweeps go on until one of them replies, and begin again when its rest ends', () => {
  const gate = new SweepGate();
  const epoch = gate.epochToSweep(0);
  expect(gate.epochToSweep(10)).toBe(epoch);
  gate.onRest({ epoch, until: 70 });
  expect([gate.epochToSweep(69), gate.epochToSweep(70)]).toEqual([undefined, epoch]);
});

test('a reply counts for nothing if something has changed since its sweep was asked for', () => {
  const gate = new SweepGate();
  const epoch = gate.epochToSweep(0);
  gate.onChange();
  gate.onRest({ epoch, until: 70 });
  expect(gate.epochToSweep(10)).toEqual(expect.not.stringContaining(epoch));
  gate.onRest({ epoch, until: 70 });
  expect(gate.epochToSweep(20)).toBeDefined();
});

test("nor does a reply to another process's sweep", () => {
  const [earlier, gate] = [new SweepGate(), new SweepGate()];
  gate.epochToSweep(0);
  gate.onRest({ epoch: earlier.epochToSweep(0), until: 70 });
  expect(gate.epochToSweep(10)).toBeDefined();
});

test('another release ends the rest, and the same one does not', () => {
  const gate = new SweepGate();
  gate.onRelease('one');
  gate.onRest({ epoch: gate.epochToSweep(0), until: 70 });
  const isSweptUnder = (release) => {
    gate.onRelease(release);
    return !!gate.epochToSweep(10);
  };
  expect(['one', 'two'].map(isSweptUnder)).toEqual([false, true]);
});
