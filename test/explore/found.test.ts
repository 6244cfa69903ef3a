// What longer runs have found in our operators.
import { expect, test } from 'vitest';
import { declaration } from '../../functions/database/declaration.ts';

test('a database refuses claims of no size', () => {
  const isValid = (storage) => declaration.resource.spec.safeParse({ image: 'db:1', storage }).success;
  expect([0, '0Gi', '-1Gi', '0.5Gi', 1024].map(isValid)).toEqual([false, false, false, true, true]);
});
