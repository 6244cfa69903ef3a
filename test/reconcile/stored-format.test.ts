// What is in users' clusters must mean the same to every later release. A change here needs a migration.
import { expect, test } from 'vitest';
import { liveDigest, receiptFor } from '../../shared/apply/digest.ts';
import { fieldManagerOf, finalizerOf, ledgerAnnotationOf } from '../../shared/definition/names.ts';
import { decode } from '../../shared/events/decode.ts';
import { asLive, renderAlone } from '../../shared/reconcile/preview.ts';
import { cloudEvent, configMap, kind, object, thingFunction, workload } from '../support/operator.ts';

const parent = {
  apiVersion: 'test.stillpoint.dev/v1',
  kind: 'Thing',
  metadata: { namespace: 'shop', name: 'web', uid: 'parent-uid' },
  spec: {},
};

async function render(...children) {
  const fn = thingFunction({ reads: [kind('Secret')], reconcile: () => ({ children }) });
  const login = object('Secret', 'login', { metadata: { namespace: 'shop' }, data: { password: 'b25l' } });
  return (await renderAlone(fn, parent, [login])).children.map((desired) => desired.object);
}

test('the marks on children', async () => {
  const [owned, retained] = await render(configMap('a'), configMap('b', {}, { stillpoint: { retain: true } }));
  expect(owned.metadata).toMatchInlineSnapshot(`
    {
      "labels": {
        "stillpoint.dev/function": "things",
        "stillpoint.dev/parent-id": "97375646b1deb3d2d5c4",
      },
      "name": "a",
      "namespace": "shop",
      "ownerReferences": [
        {
          "apiVersion": "test.stillpoint.dev/v1",
          "blockOwnerDeletion": true,
          "controller": true,
          "kind": "Thing",
          "name": "web",
          "uid": "parent-uid",
        },
      ],
    }
  `);
  expect(retained.metadata.annotations).toMatchInlineSnapshot(`
    {
      "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
      "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
      "helm.sh/resource-policy": "keep",
      "kustomize.toolkit.fluxcd.io/prune": "disabled",
      "stillpoint.dev/keep": "retained",
      "stillpoint.dev/parent": "shop/web",
    }
  `);
  expect([fieldManagerOf, finalizerOf, ledgerAnnotationOf].map((nameFor) => nameFor('web'))).toEqual([
    'stillpoint-web',
    'stillpoint.dev/web',
    'ledger.stillpoint.dev/web',
  ]);
});

test('the digests of mounts, a change of which would roll every workload on an upgrade', async () => {
  const mounting = (name, envFrom) =>
    workload('Deployment', name, { container: { envFrom }, stillpoint: { rollOnChange: true } });
  const [, ...workloads] = await render(
    configMap('c', { a: '1' }),
    mounting('plain', [{ configMapRef: { name: 'c' } }]),
    mounting('secret', [{ secretRef: { name: 'login' } }]),
  );
  expect(workloads.map(({ spec }) => spec.template.metadata.annotations)).toMatchInlineSnapshot(`
    [
      {
        "stillpoint.dev/mounts": "gHNvsY9qcFLM",
      },
      {
        "stillpoint.dev/mounts": "s.0m0FvppnZtB6",
      },
    ]
  `);
});

test('a receipt, which is useless without the uid of its child', async () => {
  const [desired] = await render(configMap('a', { k: 'v' }));
  const receipt = (uid) =>
    receiptFor(desired, { uid, digest: liveDigest(asLive({ ...desired, metadata: { ...desired.metadata, uid } })) });
  expect(receipt('child-uid')).toMatchInlineSnapshot(`"O4_-ZaApcvlr.O4_-ZaApcvlr"`);
  expect(
    receipt('other-uid')
      .split('.')
      .filter((half) => receipt('child-uid').includes(half)),
  ).toEqual([]);
});

test.each([
  ['reconcile', { namespace: 'a', name: 'b', cause: 'timer', thorough: true }, {}],
  [
    'timer',
    { timers: [{ namespace: 'a', name: 'b', due: '1970-01-01T00:00:01.001Z' }] },
    { timers: [{ namespace: 'a', name: 'b', due: 1001 }] },
  ],
  ['sweep', { after: 'a/b', timers: [] }, {}],
])('a %s event that is still in a broker', (about, data, parsed) => {
  const { headers, body } = cloudEvent(`dev.stillpoint.${about}`, data, { 'ce-stillpointfunction': 'web' });
  expect(decode('web', headers, body).message).toEqual({ about, ...data, ...parsed });
});
