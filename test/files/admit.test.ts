import { expect, test } from 'vitest';
import * as z from 'zod';
import { admit } from '../../shared/files/as-created.ts';
import { defineFunction } from '../../shared/index.ts';

test("a name in a file is held to the function's nameSchema", async () => {
  const resource = { group: 'example.com', version: 'v1', kind: 'Thing', spec: z.object({}) };
  const fn = defineFunction({
    name: 'things',
    resource: { ...resource, nameSchema: z.string().max(3) },
    reconcile() {},
  });
  const named = (name) => ({
    source: 'a.yaml',
    object: { apiVersion: 'example.com/v1', kind: 'Thing', metadata: { name } },
  });
  expect((await admit(fn, named('abc'))).metadata.name).toBe('abc');
  await expect(admit(fn, named('abcd'))).rejects.toThrow('a.yaml: metadata.name: Too big');
});
