import { expect, test } from 'vitest';
import { defineOperator } from '../../shared/index.ts';
import { functionNamed } from '../deploy/support/functions.ts';

const operator = (a, b, settings = undefined) =>
  defineOperator({ name: 'both', functions: [functionNamed('a', a), functionNamed('b', b)], settings });
const mounting = (source, mountPath = '/ca') => ({
  volumes: [{ name: 'ca', ...source }],
  volumeMounts: [{ name: 'ca', mountPath }],
});

test("the pod has every function's settings, and what they share only once", () => {
  const shared = { tolerations: [{ operator: 'Exists' }], ...mounting({ emptyDir: {} }) };
  const { settings, functions } = operator(
    { settings: { ...shared, env: { A: '1', SAME: 'x' }, secrets: ['one'], timeout: '5m', maxScale: 3 } },
    { settings: { ...shared, env: { B: '2', SAME: 'x' }, secrets: ['one', 'two'], minScale: 1 } },
  );
  expect(settings).toMatchObject({ ...shared, secrets: ['one', 'two'], timeoutMs: 300_000, minScale: 1, maxScale: 3 });
  expect(settings.env).toEqual({ A: '1', B: '2', SAME: 'x' });
  expect(functions.map((fn) => fn.settings.timeoutMs)).toEqual([300_000, 60_000]);
});

test("the operator's own settings come first, and settle a difference", () => {
  const { settings, functions } = operator(
    { settings: { env: { MODE: 'a' }, minScale: 2 } },
    { settings: { env: { MODE: 'b' } } },
    { env: { MODE: 'ours' }, minScale: 0, concurrency: 4 },
  );
  expect(settings).toMatchObject({ env: { MODE: 'ours' }, minScale: 0 });
  expect(functions.map((fn) => fn.settings.concurrency)).toEqual([4, 4]);
});

test.each([
  [{}, { name: 'a' }, 'functions has two that are named a.'],
  [{}, { own: { group: 'a.example.com' } }, 'a and b, whose kinds are both called thing.a.example.com'],
  [{}, { own: { group: 'a.example.com', kind: 'Other', shortNames: ['things'] } }, 'both called things.a.example.com'],
  [
    { settings: { env: { KEY: 'hunter2' } } },
    { settings: { env: { KEY: '' } } },
    'settings.env.KEY differs in a and b',
  ],
  [{ settings: { maxScale: 1 } }, { settings: { maxScale: 2 } }, 'settings.maxScale differs'],
  [{ settings: { maxScale: 1 } }, { settings: { minScale: 2 } }, 'minScale is above maxScale'],
  [{ settings: mounting({ emptyDir: {} }) }, { settings: mounting({ secret: {} }, '/b') }, 'volumes.ca differs'],
])('clash %# is refused by name', (a, b, message) => {
  expect(() => operator(a, b)).toThrow(/^defineOperator: (?!.*hunter2)/);
  expect(() => operator(a, b)).toThrow(message);
});

test.each([
  [{ functions: [] }, 'functions needs at least one entry'],
  [{ functions: [{ name: 'a' }] }, 'functions[0] is an object. Give a result of defineFunction.'],
  [{ name: 'Both' }, 'name is "Both"'],
  [{ setings: {} }, 'Did you mean settings?'],
])('%j is refused', (changes, message) => {
  expect(() => defineOperator({ name: 'both', functions: [functionNamed('a')], ...changes })).toThrow(message);
});
