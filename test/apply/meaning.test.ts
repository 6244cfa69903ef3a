import { describe, expect, test } from 'vitest';
import { assertExactIntegers } from '../../shared/apply/integers.ts';
import { normalize } from '../../shared/apply/normalize.ts';
import { toPlain } from '../../shared/apply/plain.ts';
import { givenStorageClasses, readinessOf } from '../../shared/apply/readiness.ts';
import { object, workload } from '../support/operator.ts';

describe('two items with one key', () => {
  const normalized = (container) =>
    normalize(workload('Deployment', 'x', { container })).spec.template.spec.containers[0];
  const env = (...pairs) => ({ env: pairs.map((pair) => ({ name: pair[0], value: pair.slice(2) })) });
  const ports = (...more) => ({ ports: more.map((fields) => ({ containerPort: 80, ...fields })) });

  test.each([
    [env('A=1', 'A=2', 'B=$(A)'), env('A=2', 'B=$(A)')],
    [env('A=1', 'A=$$(A)'), env('A=$$(A)')],
    [env('B=$(A)', 'A=1', 'A=2'), env('B=$(A)', 'A=2')],
    [env('A=1', 'A=$(A)', 'A=3'), env('A=3')],
    [ports({}, { name: 'http' }), ports({ name: 'http' })],
    [ports({ name: 'a' }, { name: 'b', protocol: 'UDP' }), ports({ name: 'a' }, { name: 'b', protocol: 'UDP' })],
  ])('become one only where that means the same: %j', (given, expected) => {
    expect(normalized(given)).toMatchObject(expected);
  });

  test.each([
    [env('A=1', 'A=$(A):2'), 'sets A twice in env, and A uses'],
    [env('A=1', 'B=$(A)', 'A=2'), 'sets A twice in env, and B uses'],
    [ports({ name: 'http' }, { name: 'metrics', protocol: '' }), 'lists 80/TCP twice in ports'],
    [ports({ hostPort: 1 }, { hostPort: 2 }), 'lists 80/TCP twice in ports'],
  ])('are otherwise refused: %j', (given, message) => {
    expect(() => normalized(given)).toThrow(`Deployment x: container app ${message}`);
  });
});

test('an integer that may have been rounded is refused by name', () => {
  const read = (text) => JSON.parse(`{"limits":[${text}]}`);
  for (const text of ['9223372036854775807', '-9007199254740993']) {
    expect(() => assertExactIntegers(read(text))).toThrow('spec.limits[0] is an integer beyond');
    expect(() => toPlain(read(text), 'Quota x')).toThrow('Quota x: limits[0] is an integer beyond');
  }
  expect(() => assertExactIntegers(read('9007199254740991, 1.5e300, 0.1'))).not.toThrow();
  expect(JSON.stringify(toPlain([1e18], 'Quota x'))).toBe('[1000000000000000000]');
});

test('an unbound claim is ready only while it waits for its first pod', () => {
  const classes = ['WaitForFirstConsumer', 'Immediate'].map((name) => ({
    metadata: { name },
    volumeBindingMode: name,
  }));
  const stateOf = (storageClassName, annotations) => {
    const claim = object('PersistentVolumeClaim', 'x', { metadata: { annotations }, spec: { storageClassName } });
    return givenStorageClasses(readinessOf(claim), classes).state;
  };
  expect(stateOf('WaitForFirstConsumer')).toBe('ready');
  expect(stateOf('WaitForFirstConsumer', { 'volume.kubernetes.io/selected-node': 'a' })).toBe('progressing');
  expect([stateOf('Immediate'), stateOf('missing'), stateOf()]).toEqual(Array(3).fill('progressing'));
});
