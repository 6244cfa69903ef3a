import { expect, test } from 'vitest';
import * as z from 'zod';
import { crdOf } from '../../shared/definition/crd.ts';
import { crdLosses } from '../../shared/deploy/install/crd-losses.ts';
import { functionNamed } from './support/functions.ts';

const crd = (own) => crdOf(functionNamed('a', { own }));
const losses = (before, after) => crdLosses({ ...crd(before), status: { storedVersions: ['v1'] } }, crd(after));
const spec = (field) => ({ spec: z.object({ field }) });
const point = z.object({ x: z.number(), y: z.number() });
const narrower = point.omit({ y: true });

test.each([
  ['the same schema', spec(point), spec(point)],
  ['a new optional field', spec(narrower), spec(point.partial({ y: true }))],
  ['a new field with a default', spec(narrower), spec(narrower.extend({ y: z.number().default(0) }))],
  ['a required field in a new optional one', spec(narrower), spec(narrower.extend({ at: point.optional() }))],
  ['a wider enum', spec(z.enum(['a'])), spec(z.enum(['a', 'b']))],
  ['integers become numbers', spec(z.int()), spec(z.number())],
  ['fields become a map', spec(point), spec(z.record(z.string(), z.number()))],
  ['fields become free-form', spec(point), spec(z.looseObject({}))],
  ['a new version beside the stored one', {}, { version: 'v2', alsoServed: ['v1'] }],
])('nothing is lost: %s', (_, before, after) => {
  expect(losses(before, after)).toEqual([]);
});

test.each([
  ['the field spec.field.y', spec(point), spec(narrower)],
  ['the field spec.field[].y', spec(z.array(point)), spec(z.array(narrower))],
  ['the field spec.field.*.y', spec(z.record(z.string(), point)), spec(z.record(z.string(), narrower))],
  ['the field spec.field.*', spec(z.record(z.string(), z.number())), spec(point.partial())],
  ['the number values of spec.field', spec(z.number()), spec(z.int())],
  ['the undeclared fields of spec.field', spec(z.looseObject({})), spec(point.partial())],
  ['the objects without spec.field.y, which is newly required', spec(narrower), spec(point)],
  [
    'the objects without spec.field[].y, which is newly required',
    spec(z.array(point.partial({ y: true }))),
    spec(z.array(point)),
  ],
  ['the value "b" of spec.field', spec(z.enum(['a', 'b'])), spec(z.enum(['a', 'c']))],
  ['the values of spec.field outside its new enum', spec(z.string()), spec(z.enum(['a']))],
  ['the field status.y', { status: point }, { status: narrower }],
  ['the stored version v1', {}, { version: 'v2' }],
  ['the field spec.field.y', spec(point), { ...spec(narrower), version: 'v2', alsoServed: ['v1'] }],
])('%s is lost', (loss, before, after) => {
  expect(losses(before, after)).toEqual([loss]);
});
