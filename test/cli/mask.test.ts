import { hash } from 'node:crypto';
import fc from 'fast-check';
import { defineFunction } from 'stillpoint';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { Recording } from '../../shared/cli/explain/exposure.ts';
import { masked, maskedMessage, shown } from '../../shared/cli/explain/mask.ts';
import { renderAlone } from '../../shared/reconcile/preview.ts';

const object = (kind, rest = {}) => ({
  apiVersion: 'v1',
  kind,
  metadata: { namespace: 'default', name: 'a' },
  ...rest,
});
const SECRET = { apiVersion: 'v1', kind: 'Secret' };

/** What is shown of a function that makes a ConfigMap's data from a Secret's value. */
async function exposed(value, toData) {
  const fn = defineFunction({
    name: 'probe',
    resource: { group: 'example.com', version: 'v1', kind: 'Probe', spec: z.object({}) },
    owns: [{ apiVersion: 'v1', kind: 'ConfigMap' }, SECRET],
    reads: [SECRET],
    async reconcile(context) {
      const text = Buffer.from((await context.get('Secret', 'a')).data.value, 'base64').toString();
      return { children: [object('ConfigMap', { data: await toData(text, context) })] };
    },
  });
  const secrets = [object('Secret', { data: { value: Buffer.from(value).toString('base64') } })];
  const render = (which) => renderAlone(which, object('Probe', { apiVersion: 'example.com/v1', spec: {} }), secrets);
  const recording = new Recording(fn);
  const { children, message } = await render(recording.fn).catch((error) => error);
  const secrecy = { ...(await recording.exposure(render)), secrets };
  const child = children?.find(({ ref }) => ref.kind === 'ConfigMap').object;
  return { secrecy, data: child && shown(child, secrecy).data, message: message && maskedMessage(message, secrecy) };
}

test('what is shown is the same whatever the Secret holds, in any spelling', () =>
  fc.assert(
    fc.asyncProperty(fc.stringMatching(/^Zq[\w@$ %é]{8,20}9$/), async (password) => {
      const { data } = await exposed(password, (value) => ({
        basic: `Basic ${Buffer.from(`app:${value}`).toString('base64url')}`,
        url: String(Object.assign(new URL('postgres://app@db/app'), { password: encodeURIComponent(value) })),
        file: `mode=fast\nkey=${Buffer.from(value).toString('hex')}\nsum=${hash('md5', value)}`,
        [hash('md5', value)]: 'by its key',
        plain: 'read-only',
      }));
      expect(data).toEqual({
        basic: 'Basic ***',
        url: 'postgres://app:***@db/app',
        file: 'mode=fast\nkey=***\nsum=***',
        '*** (4)': 'by its key',
        plain: 'read-only',
      });
    }),
    { seed: 1, numRuns: 25 },
  ));

test('a generated value is masked in any spelling', async () => {
  const toData = async (_, { once }) => ({ auth: btoa((await once('b', () => ({ word: 'generated' }))).word) });
  expect((await exposed('unused', toData)).data).toEqual({ auth: '***' });
});

test('a function that parses its Secret is masked no more than it must be', async () => {
  const toData = (value) => ({ auth: btoa(JSON.parse(value).login.password), plain: 'read-only' });
  expect((await exposed('{"login":{"password":"hunter22"}}', toData)).data).toEqual({
    auth: '***',
    plain: 'read-only',
  });
});

test('a function that takes no other value has all its values masked', async () => {
  const { data, secrecy } = await exposed('hunter22', (value) => {
    if (value !== 'hunter22') throw new Error('wrong');
    return { auth: btoa(`app:${value}`), plain: 'read-only' };
  });
  expect([data, secrecy.isBlind]).toEqual([{ auth: '***', plain: '***' }, true]);
});

test('an error that quotes an encoded value is masked', async () => {
  const { message } = await exposed('hunter22', (value) => {
    throw new Error(`refused Basic ${btoa(`app:${value}x`)} twice`);
  });
  expect(message).toBe('refused Basic *** twice');
});

test.each([
  ['token=6f6c64 size=1', 'token=*** size=1'],
  ['from-a-secret-that-has-gone', '***'],
  ['read-only', 'read-only'],
])('the old value %j is shown as %j', async (before, expected) => {
  const { secrecy } = await exposed('new-token', (value) => ({ a: `token=${value} size=1`, b: 'read-only' }));
  expect(masked(before, ['data', 'a'], object('ConfigMap'), { ...secrecy, isOld: true })).toBe(expected);
});

test('a copy in a field called key is masked, unless that names the key of something else', async () => {
  const key = 'new-token';
  const { secrecy } = await exposed(key, () => ({}));
  const { spec } = shown(object('Route', { spec: { tls: { key }, secretKeyRef: { key }, items: [{ key }] } }), secrecy);
  expect(spec).toEqual({ tls: { key: '***' }, secretKeyRef: { key }, items: [{ key }] });
});
