// What the webhooks' pod does before it listens.
import { expect, test } from 'vitest';
import { CRD } from '../../shared/definition/crd.ts';
import { issue } from '../../shared/webhooks/certificates/issue.ts';
import { currentCredentials, hostOf } from '../../shared/webhooks/certificates/secret.ts';
import { untilStoredVersionsAreKnown } from '../../shared/webhooks/conversion/stored-versions.ts';
import { useCluster } from '../support/cluster.ts';
import { customResourceDefinition, object } from '../support/operator.ts';
import { useProxy } from '../support/proxy.ts';
import disk from './disk.ts';

const cluster = useCluster();
const proxy = useProxy(cluster);

test('a certificate that cannot be renewed is served until it expires', async () => {
  proxy.intercept = ({ write }) => (write ? { code: 403 } : undefined);
  const served = async (days) => {
    const service = { name: 'hooks', namespace: await cluster.namespace() };
    const { cert, key } = await issue(hostOf(service), Date.now() - days * 86_400_000);
    await cluster.client.create(
      object('Secret', 'hooks', { metadata: service, stringData: { 'tls.crt': cert, 'tls.key': key } }),
    );
    return (await currentCredentials(proxy.client, service, undefined, () => {})).cert === cert;
  };
  expect(await served(300)).toBe(true);
  await expect(served(400)).rejects.toMatchObject({ code: 403 });
});

test('of two pods that both find no Secret, one makes the certificate', async () => {
  const service = { name: 'hooks', namespace: await cluster.namespace() };
  const start = (client) => currentCredentials(client, service, undefined, expect.fail);
  let first = null;
  proxy.intercept = async ({ write }) => {
    if (write) first = await start(cluster.client);
  };
  await expect(start(proxy.client)).rejects.toMatchObject({ code: 409 });
  expect(await start(cluster.client)).toEqual(first);
});

test('it waits while the CRD stores a version that this release lacks', async () => {
  const { spec } = customResourceDefinition('Disk');
  const versions = [{ ...spec.versions[0], name: 'v9' }];
  const group = 'hooks.example.com';
  await cluster.client.create({ ...CRD, metadata: { name: `disks.${group}` }, spec: { ...spec, group, versions } });
  const [stopping, logged] = [new AbortController(), []];
  const log = ({ message }) => logged.push(message) && stopping.abort();
  await untilStoredVersionsAreKnown(cluster.client, [disk], log, stopping.signal);
  expect(logged).toEqual([expect.stringContaining('stored as v9')]);
});
