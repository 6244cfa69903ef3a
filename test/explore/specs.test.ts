// What needs no cluster: values, cases and noise.
import { affinity, quantity, resources } from 'stillpoint/schemas';
import { describe, expect, test } from 'vitest';
import * as z from 'zod';
import { casesOf, simplerThan, storyOf } from '../../shared/testing/explore/cases.ts';
import { Noise } from '../../shared/testing/explore/noise.ts';
import { failureOf } from '../../shared/testing/explore/report.ts';
import { redirectKubeconfig } from '../../shared/testing/explore/runs/kubeconfig.ts';
import { catalogueOf, edited } from '../../shared/testing/explore/specs/edits.ts';
import { exploreFunction } from '../../shared/testing/index.ts';
import { operator } from './planted.ts';

/** What the field `it` is in each spec that one edit makes. */
function valuesOf(schema, it?, name = 'it') {
  const sample = { [name]: it };
  return catalogueOf(z.object({ [name]: schema }), sample).edits.map((edit) => edited(sample, [edit])[name]);
}

describe('values', () => {
  test('a number is doubled, halved, zero and at its bounds', () => {
    expect(valuesOf(z.int().min(0).max(50), 8)).toEqual([9, 16, 4, 0, 50]);
    expect(valuesOf(z.int().gt(3).lt(10), 8)).toEqual([9, 4]);
  });

  test('a bound that stands for no limit is not tried, nor a negative number without one', () => {
    expect(valuesOf(z.uint32(), 2)).toEqual([3, 4, 1, 0]);
    expect(valuesOf(z.int(), 2)).toEqual([3, 4, 1, 0]);
  });

  test('a switch is toggled, an enum takes each value, and what is optional is left out', () => {
    expect(valuesOf(z.boolean(), true)).toEqual([false]);
    expect(valuesOf(z.enum(['a', 'b', 'c']).optional(), 'a')).toEqual(['b', 'c', undefined]);
  });

  test('lists and maps are emptied, added to and taken from', () => {
    expect(valuesOf(z.array(z.string()), ['a', 'b'])).toEqual(
      expect.arrayContaining([[], ['a'], ['b'], ['a', 'b', 'it-one']]),
    );
    expect(valuesOf(z.record(z.string(), z.int()), { a: 1, b: 2 })).toEqual(
      expect.arrayContaining([{}, { b: 2 }, { a: 1, b: 2, 'it-one': 2 }, { a: 0, b: 2 }]),
    );
  });

  test('an item that is added shares no name or port with another', () => {
    const port = z.object({ name: z.string(), port: z.int() });
    expect(valuesOf(z.array(port), [{ name: 'web', port: 7070 }])).toContainEqual([
      { name: 'web', port: 7070 },
      { name: 'name-two', port: 7071 },
    ]);
  });

  test('examples come first, and a pattern or a format gets values that pass it', () => {
    expect(
      valuesOf(
        z
          .string()
          .meta({ examples: ['eu-west'] })
          .optional(),
      )[0],
    ).toBe('eu-west');
    for (const schema of [
      z.string().regex(/^[A-F]{3}#\d$/),
      z.string().startsWith('jdbc:'),
      z.uuid(),
      z.iso.datetime(),
      quantity,
    ]) {
      const values = valuesOf(schema.optional());
      expect(values.length).toBeGreaterThan(1);
      expect(values.filter((value) => !schema.safeParse(value).success)).toEqual([]);
    }
  });

  test('no made-up address is that of a real host', () => {
    expect(valuesOf(z.url(), 'https://db1.example.org', 'url')).toEqual([
      'https://one.example.invalid',
      'https://two.example.invalid/path',
    ]);
    expect(valuesOf(z.ipv4(), '10.0.0.1')).toEqual(['192.0.2.1', '192.0.2.2']);
  });

  test('each member of a union is entered, with its own fields', () => {
    const store = z.discriminatedUnion('type', [
      z.object({ type: z.literal('disk'), size: z.int() }),
      z.object({ type: z.literal('s3'), bucket: z.string(), isPublic: z.boolean().optional() }),
    ]);
    expect(valuesOf(store, { type: 'disk', size: 4 })).toEqual(
      expect.arrayContaining([
        { type: 'disk', size: 8 },
        { type: 's3', bucket: 'bucket-one', isPublic: true },
      ]),
    );
    expect(catalogueOf(z.object({ store }), { store: { type: 'disk', size: 4 } }).leaves).not.toContain(
      'spec.store.type',
    );
  });

  test('a type of Kubernetes is one field, and one that the schema does not describe is named', () => {
    const spec = z
      .object({ affinity, resources, extra: z.json(), ports: z.array(z.object({ port: z.int() })) })
      .partial();
    expect(catalogueOf(spec, {})).toMatchObject({
      leaves: ['spec.affinity', 'spec.resources', 'spec.extra', 'spec.ports[].port'],
      barren: ['spec.extra'],
    });
  });
});

describe('cases', () => {
  const sample = { size: 2, isOn: true, tier: 'a' };
  const { edits } = catalogueOf(z.object({ size: z.int(), isOn: z.boolean(), tier: z.enum(['a', 'b', 'c']) }), sample);

  async function take(count, seed, more = {}) {
    const material = { seed, sample, edits, moving: edits, suspects: [], isValid: async () => true };
    const cases = [];
    for await (const next of casesOf({ ...material, crashesIn: async () => [{ write: 1, when: 'after' }], ...more }))
      if (cases.push({ oracle: next.oracle, ...storyOf(next, sample) }) === count) break;
    return cases;
  }

  test('a seed gives the same ones, with none twice, and more only add to them', async () => {
    const [few, many, other] = [await take(30, 1), await take(90, 1), await take(30, 2)];
    expect(many.slice(0, 30)).toEqual(few);
    expect(other).not.toEqual(few);
    expect(new Set(many.map((each) => JSON.stringify(each))).size).toBe(90);
  });

  test('the first thirteen are of every oracle that has cases', async () => {
    expect(new Set((await take(13, 1)).map(({ oracle }) => oracle)).size).toBe(5);
  });

  test('a sticky field changes under every oracle that allows it a trace', async () => {
    const cases = await take(200, 1, { moving: edits.filter(({ field }) => field !== 'spec.tier') });
    const changing = cases.filter(({ steps }) => steps.some(({ spec }) => spec.tier !== steps[0].spec.tier));
    expect(new Set(changing.map(({ oracle }) => oracle))).toEqual(new Set(['Errors', 'Crashes', 'Missed events']));
  });

  test('none has a spec that is invalid', async () => {
    const cases = await take(90, 1, { isValid: async ({ size }) => size > 0 });
    expect(cases.flatMap(({ steps }) => steps).filter(({ spec }) => spec.size === 0)).toEqual([]);
  });

  test('they end when a schema allows no more', async () => {
    expect(await take(90, 1, { edits: [], moving: [] })).toHaveLength(5);
  });

  test('shrinking ends, and a recovery still comes back to its first spec', () => {
    const [a, b, c] = edits;
    const depthOf = (failing) => 1 + Math.max(0, ...simplerThan(failing).map(depthOf));
    expect(depthOf({ oracle: 'Missed events', specs: [[], [a], [b]] })).toBeLessThan(10);
    const recoveries = simplerThan({ oracle: 'Recovery', specs: [[a], [a, b, c], [a]] }).filter(
      ({ oracle }) => oracle === 'Recovery',
    );
    expect(recoveries.map(({ specs }) => specs[0])).toEqual(recoveries.map(({ specs }) => specs[2]));
  });
});

describe('noise', () => {
  function maskAfter(one, other) {
    const noise = new Noise();
    noise.learn(one, other);
    return (value) => noise.masked(value);
  }

  test('one line of a file that varies hides no other', () => {
    const mask = maskAfter({ file: 'id=4f2a\nsize=1' }, { file: 'id=99b0\nsize=1' });
    expect(mask({ file: 'new=1\nid=c3d1\nsize=2' })).toEqual({ file: 'new=1\nid=*\nsize=2' });
  });

  test('names that vary are matched, and one too many still shows', () => {
    const mask = maskAfter({ 'Job run-4f2a': { n: 1 } }, { 'Job run-99b0': { n: 1 } });
    expect(mask({ 'Job run-c3d1': { n: 2 } })).toEqual({ 'Job run-*': { n: 2 } });
    expect(Object.keys(mask({ 'Job run-a': {}, 'Job run-b': {} }))).toHaveLength(2);
  });

  test('a number or an address that varies is left out, and its neighbours are not', () => {
    const mask = maskAfter(
      { ip: '10.96.0.4', ports: [{ port: 80, node: 1 }] },
      { ip: '10.96.0.9', ports: [{ port: 80, node: 2 }] },
    );
    expect(mask({ ip: '10.96.7.1', ports: [{ port: 81, node: 3 }] })).toEqual({ ip: '*', ports: [{ port: 81 }] });
  });
});

test('a report shows where two long values part', () => {
  const [before, after] = ['old', 'new'].map((word) => `${'x'.repeat(500)} ${word}`);
  const ending = { state: 'synced', message: '', secrets: [] };
  const differences = [{ path: ['ConfigMap web', 'data', 'file'], before, after }];
  const { lines } = failureOf(
    { case: { oracle: 'Crashes', specs: [[]] }, ending, reference: ending, differences },
    {},
    [],
  );
  expect(lines.at(-1)).toMatch(/data.file is …x+ new", and should be …x+ old"$/);
});

test("the user's kubeconfig comes back only when the last exploration has ended", () => {
  const own = process.env.KUBECONFIG;
  const [first, second] = ['first', 'second'].map(redirectKubeconfig);
  first();
  expect(process.env.KUBECONFIG).toBe('second');
  second();
  expect(process.env.KUBECONFIG).toBe(own);
});

test('bad input is refused by name, before a cluster starts', async () => {
  const { fn, sample } = operator('strict', { spec: { size: z.int() }, sample: { size: 1 }, reconcile: () => ({}) });
  await expect(exploreFunction(fn, sample, { cases: 0 })).rejects.toThrow(
    'options.cases is 0. Give a whole number from 1',
  );
  await expect(exploreFunction(fn, sample, { seed: 0.5 })).rejects.toThrow('options.seed is 0.5');
  await expect(exploreFunction(fn, sample, { cases: 1e10 })).rejects.toThrow('from 1 to 100000');
  await expect(exploreFunction(fn, sample, { case: 5 })).rejects.toThrow(
    'options.case is unknown. Did you mean cases?',
  );
  await expect(exploreFunction(fn, sample, { ignore: ['size'] })).rejects.toThrow('size is not a field of Strict');
  await expect(exploreFunction(fn, undefined)).rejects.toThrow('sample is missing');
  await expect(exploreFunction(fn, [sample])).rejects.toThrow('sample is a list. Give one object');
  await expect(exploreFunction(fn, { ...sample, kind: 'Other' })).rejects.toThrow('No function reconciles Other');
  await expect(exploreFunction(fn, { ...sample, spec: {} })).rejects.toThrow('The sample: spec.size is missing');
});
