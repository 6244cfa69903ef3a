import { expect, test } from 'vitest';
import * as z from 'zod';
import { referenceOf } from '../../shared/definition/reference.ts';
import { THING, thingFunction } from '../support/operator.ts';
import disk from '../webhooks/disk.ts';

const rowsOf = (fields) =>
  referenceOf(thingFunction({ resource: { ...THING, spec: z.object(fields) } }))
    .split('\n')
    .filter((line) => line.startsWith('| `spec.'));

test('every field has its type and default, within lists and maps too', () => {
  const ports = z.array(z.object({ port: z.int().describe('To listen on.') })).optional();
  const zones = z.record(z.string(), z.object({ mode: z.enum(['a', 'b']).default('a') }));
  expect(rowsOf({ ports, zones })).toEqual([
    '| `spec.ports` | list of object |  |  |',
    '| `spec.ports[].port` | integer | Required | To listen on. |',
    '| `spec.zones` | map of object | Required |  |',
    '| `spec.zones.*.mode` | `"a"` or `"b"` | `"a"` |  |',
  ]);
});

test('a description and a default stay text', () => {
  expect(rowsOf({ a: z.string().default('x|`y').describe('<b>One</b> | *two*\n# [three](x)') })).toEqual([
    '| `spec.a` | string | `` "x\\|`y" `` | \\<b\\>One\\</b\\> \\| \\*two\\* # \\[three\\](x) |',
  ]);
});

test('each version has a section, and the ledger has no row', () => {
  const text = referenceOf(disk);
  expect(text).toMatch(/^## Disk \(hooks.example.com\/v1\).*^## Disk \(hooks.example.com\/v1alpha1\)/ms);
  expect(text).not.toContain('status.stillpoint');
});
