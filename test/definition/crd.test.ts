import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import * as z from 'zod';
import { crdOf } from '../../shared/definition/crd.ts';
import { toGoPattern } from '../../shared/definition/schema/go-pattern.ts';
import { withDefaults } from '../../shared/definition/schema/structural.ts';
import { defineFunction } from '../../shared/index.ts';
import { useCluster } from '../support/cluster.ts';
import { storeVerbatim } from '../support/snapshot.ts';
import { until } from '../support/until.ts';

const crdFor = (resource, kind = 'Thing') =>
  crdOf(
    defineFunction({
      name: 'things',
      resource: { group: 'example.com', version: 'v1', kind, ...resource },
      reconcile() {},
    }),
  );
const schemaOf = (crd) => crd.spec.versions[0].schema.openAPIV3Schema;

describe('what a CRD cannot express is refused with its path', () => {
  const tree = z.object({
    get branches() {
      return z.array(tree);
    },
  });
  test.each([
    [z.date(), 'spec.a[].b: a CRD cannot express z.date(). Use z.iso.datetime().'],
    [z.bigint(), 'spec.a[].b: a CRD cannot express z.bigint()'],
    [z.set(z.string()), 'z.set(). Use z.array().'],
    [z.tuple([z.string()]), 'z.tuple()'],
    [z.instanceof(URL), 'z.instanceof()'],
    [z.record(z.string(), z.map(z.string(), z.string())), 'spec.a[].b.*: a CRD cannot express z.map()'],
    [tree, 'spec.a[].b.branches[]: a CRD cannot express a schema that contains itself'],
    [z.union([z.string(), z.array(z.string())]), 'spec.a[].b: a CRD cannot express this union'],
    [z.object({ c: z.string() }).catchall(z.int()), 'typed catchall'],
    [z.string().and(z.string().min(1)), 'this intersection'],
    [z.number().default(Math.random), 'a default that differs each time'],
    [z.int().min(1).default(0), 'a default that is not valid input'],
    [z.string().meta({ rules: [{ rul: 'true' }] }), "spec.a[].b's rules[0].rul is unknown. Did you mean rule?"],
  ])('case %#', (b, message) => {
    expect(() => crdFor({ spec: z.object({ a: z.array(z.object({ b })) }) })).toThrow(message);
  });

  test.each([
    [{ spec: z.string() }, 'a spec that is not an object'],
    [{ nameSchema: z.int() }, 'a name that is not a string'],
    ...['conditions', 'observedGeneration', 'stillpoint'].map((name) => [
      { status: z.object({ [name]: z.string() }) },
      `status.${name} is written by Stillpoint`,
    ]),
    [
      { columns: [{ name: 'A', jsonPath: '.spec.sise' }] },
      '.spec.sise, which is not in the schema. Did you mean size?',
    ],
    [{ scale: { specReplicasPath: '.spec.size', statusReplicasPath: '.status.size' } }, 'type is string, not integer'],
  ])('resource %#', (resource, message) => {
    expect(() => crdFor({ spec: z.object({ size: z.string() }), ...resource })).toThrow(message);
  });
});

describe('on a real API server', () => {
  const cluster = useCluster();
  const object = (kind, fields) => ({
    apiVersion: 'example.com/v1',
    kind,
    metadata: { name: 'a', namespace: 'default' },
    ...fields,
  });
  const tryOut = (kind, fields) => cluster.client.create(object(kind, fields), { dryRun: true });
  const minor = async () => Number((await cluster.client.request({ method: 'GET', path: '/version' })).minor);

  /** A schema, values that the server must store unchanged, and values that it must refuse. */
  const FIELDS = {
    string: [z.string().min(2).max(3), ['ab'], ['a', 'abcd', 12]],
    trimmed: [z.string().trim().max(1), [' a '], [1]],
    integer: [z.int().gt(0).max(10).multipleOf(2), [2, 10], [0, 12, 3, 2.5, '2']],
    number: [z.number().min(-1).lt(1), [-1, 0.5], [1, -2]],
    boolean: [z.boolean(), [false], ['true']],
    enum: [z.enum(['a', 'on']), ['on'], ['b']],
    literals: [z.union([z.literal(1), z.literal(3)]), [3], [2]],
    nullable: [z.string().nullable(), [null, 'a'], [1]],
    nullableEnum: [z.enum(['a']).nullable(), [null, 'a'], ['b']],
    nullUnion: [z.union([z.int(), z.null()]), [null, 1], ['a']],
    intOrString: [z.union([z.int(), z.string()]), [1, '50%'], [true, 1.5]],
    boundedIntOrString: [z.union([z.int().min(0).max(9), z.string()]), [0, 9, '50%'], [-1, 10]],
    intOrWord: [z.union([z.int(), z.literal('auto')]).nullable(), [1, 'auto', null], [true]],
    scalars: [
      z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])),
      [{ a: 'x', b: -1.5, c: true }],
      ['a'],
    ],
    record: [z.record(z.string(), z.int()), [{ 'a.b/c': 1 }], [{ a: 'x' }]],
    bounded: [
      z
        .record(z.string(), z.int())
        .refine((map) => Object.keys(map).length < 2)
        .meta({ maxProperties: 1 }),
      [{ a: 1 }],
      [{ a: 1, b: 2 }],
    ],
    keyed: [z.record(z.enum(['a', 'b']), z.int()), [{ a: 1, b: 2 }], [{ a: 1 }]],
    partlyKeyed: [z.partialRecord(z.enum(['a', 'b']), z.int()), [{ a: 1 }], [{ a: 'x' }]],
    unknown: [z.unknown(), [{ a: [{ b: null }] }, 'a', [1]], []],
    custom: [z.custom(), [{ a: { b: 1 } }], []],
    json: [z.json(), [{ a: [1, { b: null }] }, null], []],
    anyRecord: [z.record(z.string(), z.any()), [{ a: { b: [1] } }], [[]]],
    anyList: [z.array(z.unknown()), [[{ a: 1 }, 2]], [{}]],
    loose: [z.looseObject({ a: z.int() }), [{ a: 1, b: { c: 2 } }], [{ b: 1 }]],
    list: [
      z
        .array(z.object({ a: z.string() }))
        .min(1)
        .max(2),
      [[{ a: 'x' }]],
      [[], [{}], [{ a: '' }, { a: '' }, { a: '' }]],
    ],
    set: [z.array(z.string()).meta({ 'x-kubernetes-list-type': 'set' }), [['a', 'b']], [['a', 'a']]],
    tagged: [
      z.discriminatedUnion('type', [
        z.object({ type: z.literal('s3'), bucket: z.string(), region: z.string().default('eu') }),
        z.object({ type: z.literal('disk'), size: z.int() }),
      ]),
      [
        { type: 's3', bucket: 'b' },
        { type: 'disk', size: 1 },
      ],
      [{ type: 'tape' }, {}],
    ],
    both: [z.object({ a: z.int() }).and(z.object({ b: z.int() })), [{ a: 1, b: 2 }], [{ a: 1 }]],
    transformed: [z.string().transform(Number), ['1'], [1]],
    refined: [z.string().refine((text) => text === 'a'), ['a', 'left to zod'], [1]],
    email: [z.email(), ['a@example.com'], ['a', 'Ann <a@example.com>', 'a@example']],
    url: [z.url(), ['https://example.com/a?b#c', 'mailto:a@example.com'], ['a b', '/a']],
    uuid: [z.uuid(), ['123e4567-e89b-42d3-a456-426614174000'], ['1', '123e4567e89b42d3a456426614174000']],
    uuidv7: [z.uuidv7(), ['123e4567-e89b-72d3-a456-426614174000'], ['123e4567-e89b-42d3-a456-426614174000']],
    utc: [z.iso.datetime(), ['2028-02-29T03:04:05.6Z'], ['2030-01-02T03:04:05+01:00', '2030-01-02t03:04:05z']],
    seconds: [z.iso.datetime({ precision: 0 }), ['2030-01-02T03:04:05Z'], ['2030-01-02T03:04:05.6Z']],
    ipv4: [z.ipv4(), ['10.0.0.1'], ['010.0.0.1', '::ffff:10.0.0.1']],
    ipv6: [z.ipv6(), ['::1', '::ffff:10.0.0.1'], ['10.0.0.1']],
    cidrv6: [z.cidrv6(), ['fd00::/8'], ['10.0.0.0/8']],
    time: [z.iso.datetime({ offset: true }), ['2030-01-02T03:04:05+01:00'], ['2030-01-02']],
    localTime: [z.iso.datetime({ local: true }), ['2030-01-02T03:04:05'], ['soon']],
    cidr: [z.cidrv4(), ['10.0.0.0/8'], ['10.0.0.0', 'fd00::/8']],
    hostname: [z.hostname(), ['a.example.com'], []],
    duration: [z.iso.duration(), ['P1D'], []],
    base64: [z.base64(), ['', 'aGk='], ['!']],
    template: [z.templateLiteral([z.int(), 'Gi']), ['5Gi'], ['5G']],
    patterns: [
      z
        .string()
        .startsWith('a.')
        .regex(/^(?<all>[\w.\u00e9[-]+)Z$/i),
      ['a.é[z'],
      ['abz', 'a.b'],
    ],
    lookahead: [z.string().regex(/^(?!x)\w+$/), ['a', 'x is left to zod'], []],
  };

  test('each construct stores what zod takes, and refuses what it can', async () => {
    const shape = Object.fromEntries(Object.entries(FIELDS).map(([name, [schema]]) => [name, schema.optional()]));
    await cluster.installCrd(crdFor({ spec: z.object(shape) }, 'Sample'));
    for (const [name, [, good, bad]] of Object.entries(FIELDS)) {
      for (const value of good) {
        const stored = await tryOut('Sample', { spec: { [name]: value } }).then(({ spec }) => spec, String);
        expect.soft(stored).toEqual({ [name]: value });
      }
      for (const value of bad) {
        const refusal = await tryOut('Sample', { spec: { [name]: value } }).then(() => 'accepted', String);
        expect.soft(refusal, `${name}: ${JSON.stringify(value)}`).toContain(`spec.${name}`);
      }
    }
  });

  test('a resource that was stored under a format without its pattern can be written', async () => {
    const { client } = cluster;
    await cluster.installCrd(crdFor({ spec: z.object({ at: z.iso.datetime(), note: z.string() }) }, 'Dated'));
    const { metadata, ...stored } = await tryOut('Dated', { spec: { at: '2030-01-02T03:04:05Z', note: 'a' } });
    const spec = { at: '2030-01-02T03:04:05+01:00', note: 'a' };
    await storeVerbatim(cluster.embedded, { '/registry/example.com/dateds/default/a': { ...stored, metadata, spec } });
    const ref = { apiVersion: 'example.com/v1', kind: 'Dated', namespace: 'default', name: 'a' };
    await until(() => client.get(ref));

    const edit = client.patch(ref, { metadata: { finalizers: ['example.com/a'] }, spec: { note: 'b' } });
    // An older server also checks the fields that a write leaves alone, so there the field must be corrected first.
    if ((await minor()) < 30) await expect(edit).rejects.toThrow('spec.at');
    else {
      expect((await edit).spec).toEqual({ ...spec, note: 'b' });
      await client.patch(ref, { status: { observedGeneration: 1 } }, { subresource: 'status' });
    }
    await expect(client.patch(ref, { spec: { at: '2030-01-02T02:04:05Z' } })).resolves.toBeDefined();
  });

  test('Go compiles every pattern that we hand it', async () => {
    const piece = fc.constantFrom(
      ...String.raw`a é 😀 . ^ $ | ( ) ) (?: (?= (?<! (?<n> [ [^ ] ] - * + ? {2} {40} {3,} {2,1001} { } \d \w \s \b \1 \0 \k \e \- \/ \] \é \cA \x41 \u00e9 \ud83d \u{1F600} \p{L} \p{Emoji} [:alpha:]`.split(
        ' ',
      ),
    );
    const patterns = fc
      .sample(fc.tuple(fc.array(piece, { maxLength: 8 }), fc.constantFrom('', 'u', 'is')), { seed: 1, numRuns: 6000 })
      .flatMap(([pieces, flags]) => {
        try {
          return toGoPattern(new RegExp(pieces.join(''), flags)) ?? [];
        } catch {
          return [];
        }
      });
    expect(patterns.length).toBeGreaterThan(500);
    const crd = crdFor({ spec: z.object({}) }, 'Pattern');
    schemaOf(crd).properties.spec.properties = Object.fromEntries(
      patterns.map((pattern, index) => [index, { type: 'string', pattern }]),
    );
    await cluster.client.create(crd, { dryRun: true });
  });

  test('defaults are filled in at every depth, as zod and render fill them in', async () => {
    const spec = z.object({
      replicas: z.int().default(1),
      storage: z.object({ size: z.string().default('1Gi'), class: z.string().optional() }).prefault({}),
      ports: z.array(z.object({ protocol: z.string().default('TCP') })).default([]),
      note: z.string().nullable().default('none'),
    });
    const crd = crdFor({ spec }, 'Defaulted');
    await cluster.installCrd(crd);
    expect((await tryOut('Defaulted', {})).spec).toEqual({
      replicas: 1,
      storage: { size: '1Gi' },
      ports: [],
      note: 'none',
    });
    for (const given of [
      null,
      {},
      { ports: [{}], storage: { class: 'a' } },
      { replicas: null, note: null, storage: { class: null } },
    ]) {
      const stored = (await tryOut('Defaulted', { spec: given })).spec;
      expect(withDefaults({ spec: given }, schemaOf(crd)).spec).toEqual(stored);
      expect(spec.parse(stored)).toEqual(stored);
    }
  });

  test('CEL rules hold on the spec and on fields', async ({ skip }) => {
    skip((await minor()) < 25, 'this release has no CEL');
    const spec = z.object({
      least: z.int().default(1),
      most: z
        .int()
        .default(3)
        .meta({ rules: [{ rule: 'self == oldSelf', message: 'most is immutable' }] }),
    });
    await cluster.installCrd(
      crdFor({ spec, rules: [{ rule: 'self.least <= self.most', message: 'least is above most' }] }, 'Ruled'),
    );
    await expect(tryOut('Ruled', { spec: { least: 4 } })).rejects.toThrow('least is above most');
    const stored = await cluster.client.create(object('Ruled', {}));
    await expect(cluster.client.replace({ ...stored, spec: { most: 5 } })).rejects.toThrow('most is immutable');

    const either = z.object({ a: z.int().optional(), b: z.int().optional() });
    await cluster.installCrd(crdFor({ spec: either, rules: [{ rule: 'has(self.a) || has(self.b)' }] }, 'Either'));
    await expect(tryOut('Either', {})).rejects.toThrow('spec: Required value');
    await expect(tryOut('Either', { spec: { a: 1 } })).resolves.toBeDefined();
  });

  test('status, columns, scale, descriptions, short names and further versions work through kubectl', async () => {
    const resource = {
      spec: z.object({ replicas: z.int().describe('How many to run.') }),
      status: z.object({ replicas: z.int(), url: z.string().default('unset') }),
      shortNames: ['fl'],
      columns: [{ name: 'Wanted', jsonPath: '.spec.replicas' }],
      scale: { specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.replicas' },
      alsoServed: ['v1beta1'],
    };
    const crd = crdFor(resource, 'Fleet');
    expect(schemaOf(crd).properties.spec.properties.replicas.description).toBe('How many to run.');
    await cluster.installCrd(crd);
    await expect(tryOut('Fleet', {})).rejects.toThrow('spec: Required value');
    const stored = await cluster.client.create(object('Fleet', { spec: { replicas: 1 } }));
    const conditions = [
      { type: 'Ready', status: 'False' },
      { type: 'Synced', status: 'True' },
    ];
    const status = { observedGeneration: 1, conditions, stillpoint: { any: [{ thing: 1 }] } };
    const written = await cluster.client.replace(
      { ...stored, status: { ...status, stray: 1 } },
      { subresource: 'status' },
    );
    expect(written.status).toEqual(status);
    await cluster.kubectl(['scale', 'fl/a', '--replicas=4']);
    expect(await cluster.kubectl(['get', 'fleets.v1beta1.example.com'])).toMatch(
      /NAME +READY +SYNCED +WANTED +AGE\na +False +True +4 /,
    );
  });

  test('without a status schema, any status field is kept, also for a cluster-scoped kind', async () => {
    await cluster.installCrd(crdFor({ spec: z.object({}), scope: 'Cluster' }, 'Policy'));
    const stored = await cluster.client.create({
      apiVersion: 'example.com/v1',
      kind: 'Policy',
      metadata: { name: 'a' },
    });
    const written = await cluster.client.replace({ ...stored, status: { a: { b: 1 } } }, { subresource: 'status' });
    expect([written.metadata.namespace, written.status]).toEqual([undefined, { a: { b: 1 } }]);
  });
});
