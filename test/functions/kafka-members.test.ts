// What topics and users decide with no server.
import { X509Certificate } from 'node:crypto';
import { expect, test } from 'vitest';
import { CLIENTS_KEY, newKey } from '../../functions/kafka/tls/keys.ts';
import { isSameSetting } from '../../functions/kafka/topic/settings.ts';
import { loginOf } from '../../functions/kafka/user/logins.ts';

test.each([
  ['False', 'false', true],
  [' TRUE', 'true', true],
  ['+007', '7', true],
  ['1', '1.0', true],
  ['.0001', '1.0E-4', true],
  ['compact, delete,compact', 'compact,delete', true],
  ['', '', true],
  ['', undefined, false],
  ['', '0.0', false],
  ['True', 'false', false],
  ['Gzip', 'gzip', false],
  ['9223372036854775806', '9223372036854775807', false],
])('a setting of %j, which Kafka shows as %j, is the same: %s', (wanted, present, expected) => {
  expect(isSameSetting(wanted, present)).toBe(expected);
});

test("a user's certificate is kept for 240 days, and renewed then or if it is spoilt", async () => {
  const login = loginOf({ metadata: { name: 'till' }, spec: { authentication: 'Certificate' } });
  const [values, caKey] = [login.generate(), newKey(2048)];
  const cluster = { metadata: { name: 'k' }, status: { clusterId: 'id', certificateBootstrapServers: 'k:9096' } };
  async function grantedOn(day: number, stored: string) {
    const get = async () => ({ data: { [CLIENTS_KEY]: btoa(caKey), 'tls.crt': btoa(stored) } });
    const secrets = await login.grant(undefined, values, cluster, { get, now: new Date(Date.UTC(2030, 0, 1 + day)) });
    return secrets[login.published]['tls.crt'];
  }
  const first = await grantedOn(0, 'spoilt');
  expect(await grantedOn(239, first)).toBe(first);
  expect(new X509Certificate(await grantedOn(241, first)).validTo).toContain('Aug 30 00:00:00 2031');
});
