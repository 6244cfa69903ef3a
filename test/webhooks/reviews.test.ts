import { X509Certificate } from 'node:crypto';
import fc from 'fast-check';
import { Agent, request } from 'undici';
import { expect, onTestFinished, test } from 'vitest';
import { lossBetween, merge } from '../../shared/kube/three-way-merge.ts';
import { render } from '../../shared/testing/index.ts';
import { issue } from '../../shared/webhooks/certificates/issue.ts';
import { renewed } from '../../shared/webhooks/certificates/renewal.ts';
import { convert } from '../../shared/webhooks/conversion/convert.ts';
import { changedImmutables } from '../../shared/webhooks/conversion/immutable.ts';
import { listenForReviews } from '../../shared/webhooks/server.ts';
import disk from './disk.ts';

const object = (version, spec) => ({
  apiVersion: `hooks.example.com/${version}`,
  kind: 'Disk',
  metadata: { name: 'a' },
  spec,
});
const to = (version, given) => convert(disk.resource, given, version);

test('whatever a copy has lost comes back', () => {
  const key = fc.constantFrom('a', 'b', 'name', '__proto__');
  const { json } = fc.letrec((tie) => ({
    json: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(0, 1, 'x', null),
      fc.array(tie('json'), { maxLength: 3 }),
      fc.dictionary(key, tie('json')),
    ),
  }));
  const stored = (value) => JSON.parse(JSON.stringify(value));
  fc.assert(
    fc.property(json.map(stored), json.map(stored), (base, original) => {
      expect(merge({ spec: base }, stored(lossBetween({ spec: base }, { spec: original }) ?? {}))).toEqual({
        spec: original,
      });
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test.each([
  ['a list that shows only its first item', ['c'], ['a'], ['a', 'b'], ['c', 'b']],
  [
    'an item that goes',
    [{ p: 2 }],
    [{ p: 1 }, { p: 2 }],
    [
      { p: 1, x: 1 },
      { p: 2, x: 2 },
    ],
    [{ p: 2, x: 2 }],
  ],
  ['an item that changes', [{ p: 3 }], [{ p: 1 }], [{ p: 1, x: 1 }], [{ p: 3, x: 1 }]],
  ['an item that comes first', [{ p: 0 }, { p: 1 }], [{ p: 1 }], [{ p: 1, x: 1 }], [{ p: 0 }, { p: 1, x: 1 }]],
  ['an item ahead of the one that changes', ['c'], ['b'], ['a', 'b'], ['a', 'c']],
  ['an item that is renamed', [{ name: 'b' }], [{ name: 'a' }], [{ name: 'a', x: 1 }], [{ name: 'b', x: 1 }]],
  ['but not for another item', [{ name: 'b', p: 2 }], [{ name: 'a' }], [{ name: 'a', x: 1 }], [{ name: 'b', p: 2 }]],
])('an edit keeps what is hidden: %s', (_, edited, base, original, merged) => {
  expect(merge(edited, { base, original })).toEqual(merged);
});

test('an object that hides more than an annotation holds can be read in the old version, but not written', async () => {
  const old = await to('v1alpha1', object('v1', { size: 1, tier: 'slow', zone: 'z'.repeat(300_000) }));
  expect(JSON.stringify(old).length).toBeLessThan(1000);
  await expect(to('v1', old)).rejects.toThrow('too large to keep. Edit it as v1');
});

test('the annotation can neither make a stored object unreadable nor write our part of its status', async () => {
  const annotated = (given, version, text) => ({
    ...given,
    metadata: { annotations: { [`unconverted.stillpoint.dev/${version}`]: text } },
  });
  const stored = annotated(object('v1', { size: 1, tier: 'slow' }), 'v1alpha1', 'too large');
  expect((await to('v1alpha1', stored)).spec).toEqual({ gigabytes: '1G' });
  const loss = JSON.stringify({ status: { base: {}, original: { stillpoint: { children: [] } } } });
  const sent = annotated({ ...object('v1alpha1', { gigabytes: '1G' }), status: { used: 1 } }, 'v1', loss);
  expect((await to('v1', sent)).status).toEqual({ size: 1 });
});

test('a refinement that throws on a stored value fails no conversion', async () => {
  const spec = disk.resource.spec.refine(({ zone }) => new URL(zone).protocol === 'https:');
  const stored = object('v1', { size: 1, tier: 'slow', zone: 'a' });
  expect((await convert({ ...disk.resource, spec }, stored, 'v1alpha1')).spec).toEqual({ gigabytes: '1G' });
});

test('an immutable field is found in maps and keyed lists, once it has a value', () => {
  const item = {
    properties: { zone: { 'x-kubernetes-validations': [{ rule: 'oldSelf == self', message: 'fixed' }] } },
  };
  const properties = {
    map: { additionalProperties: item },
    list: { items: item, 'x-kubernetes-list-map-keys': ['name'] },
  };
  const old = {
    map: { a: { zone: 1 }, b: {} },
    list: [
      { name: 'a', zone: 1 },
      { name: 'b', zone: 2 },
    ],
  };
  const edited = {
    map: { a: { zone: 2 }, b: { zone: 2 } },
    list: [
      { name: 'b', zone: 2 },
      { name: 'a', zone: 3 },
    ],
  };
  expect(changedImmutables(edited, old, { properties })).toEqual(['map.a.zone: fixed', 'list[1].zone: fixed']);
});

test('render converts and admits its parent', async () => {
  expect((await render(disk, object('v1alpha1', { gigabytes: '2G' }))).child('ConfigMap').data).toEqual({ size: '2' });
  const labelled = { ...object('v1', { size: 1 }), metadata: { name: 'a', labels: { team: 'none' } } };
  await expect(render(disk, labelled)).rejects.toThrow('names no team');
});

test('a certificate is renewed after two thirds of its life, and the old one is trusted for an hour more', async () => {
  const [host, start, day] = ['a.b.svc', Date.now(), 86_400_000];
  const first = await renewed({ cert: 'damaged', key: '' }, host, start);
  expect(await renewed(first, host, start + 240 * day)).toEqual(first);
  const second = await renewed(first, host, start + 245 * day);
  expect(second.previous).toBe(first.cert);
  expect(await renewed(second, host, start + 246 * day)).toEqual({ cert: second.cert, key: second.key });
  expect(new X509Certificate((await renewed(first, 'c.d.svc', start)).cert).subjectAltName).toBe('DNS:c.d.svc');
  expect((await renewed({ ...first, key: second.key }, host, start)).cert).not.toBe(first.cert);
});

test('a server that drains closes each connection after its answer', async () => {
  const [pair, stopping] = [await issue('127.0.0.1', Date.now()), new AbortController()];
  const server = await listenForReviews({ functions: [], log() {} }, pair, {
    host: '127.0.0.1',
    port: 0,
    draining: stopping.signal,
  });
  onTestFinished(() => server.close().closeAllConnections());
  const dispatcher = new Agent({ connect: { ca: pair.cert } });
  const connection = async () => {
    const { headers, body } = await request(`https://127.0.0.1:${server.address().port}/validate`, {
      method: 'POST',
      body: '{',
      dispatcher,
    });
    await body.dump();
    return headers.connection;
  };
  expect(await connection()).toBe('keep-alive');
  stopping.abort();
  expect(await connection()).toBe('close');
});

test('a review that is malformed or too large is refused, and says why', async () => {
  const pair = await issue('127.0.0.1', Date.now());
  const server = await listenForReviews({ functions: [disk], log() {} }, pair, { host: '127.0.0.1', port: 0 });
  const dispatcher = new Agent({ connect: { ca: pair.cert } });
  onTestFinished(() => server.close().closeAllConnections());
  const post = async (path, body) => {
    const answer = await request(`https://127.0.0.1:${server.address().port}${path}`, {
      method: 'POST',
      body,
      dispatcher,
    });
    return `${answer.statusCode} ${await answer.body.text()}`;
  };
  const review = (request) => JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request });
  expect(await post('/validate', '{')).toMatch(/^400 .*AdmissionReview/);
  expect(await post('/convert', review({ uid: 'u' }))).toMatch(/^400 .*ConversionReview/);
  expect(await post('/mutate', review({}))).toMatch(/^400 request.uid/);
  expect(await post('/mutate', review({ uid: 'u', object: [] }))).toMatch(/^400 request.object/);
  const deep = review({ uid: 'u', object: object('v1', 'DEEP') }).replace(
    '"DEEP"',
    '['.repeat(50_000) + ']'.repeat(50_000),
  );
  expect(await post('/validate', deep)).toMatch(/^200 .*"allowed":false.*nested more than/);
  expect(await post('/validate', ' '.repeat(9 * 2 ** 20))).toMatch(/^413 .*8 MiB/);
});
