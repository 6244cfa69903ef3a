// The default StorageClass. Each claim gets a local volume in the node's folder, which cannot grow.
import { mkdir, rm } from 'node:fs/promises';
import path from 'node:path';
import type { KubeClient } from '../../../shared/kube/client.ts';
import { NODE_NAME } from '../layout.ts';
import { mirror } from './mirror.ts';

const CLASS = 'standard';
const PROVISIONER = 'stillpoint.dev/local';
const PROVISIONED_BY = 'pv.kubernetes.io/provisioned-by';
const VOLUME = { apiVersion: 'v1', kind: 'PersistentVolume' };
const ON_THIS_NODE = { matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'In', values: [NODE_NAME] }] };

export async function provisionVolumes(client: KubeClient, folder: string): Promise<void> {
  await client.apply({
    apiVersion: 'storage.k8s.io/v1',
    kind: 'StorageClass',
    metadata: { name: CLASS, annotations: { 'storageclass.kubernetes.io/is-default-class': 'true' } },
    provisioner: PROVISIONER,
    volumeBindingMode: 'WaitForFirstConsumer',
  });

  mirror(client, { apiVersion: 'v1', kind: 'PersistentVolumeClaim' }, async ({ metadata, spec }, isGone) => {
    const isAskedFor = metadata.annotations?.['volume.kubernetes.io/storage-provisioner'] === PROVISIONER;
    if (isGone || spec.volumeName || !isAskedFor) return;
    const name = `pvc-${metadata.uid}`;
    const local = { path: path.join(folder, 'volumes', name) };
    await mkdir(local.path, { recursive: true });
    await client.apply({
      ...VOLUME,
      metadata: { name, annotations: { [PROVISIONED_BY]: PROVISIONER } },
      spec: {
        local,
        storageClassName: spec.storageClassName,
        accessModes: spec.accessModes,
        capacity: spec.resources.requests,
        claimRef: { namespace: metadata.namespace, name: metadata.name, uid: metadata.uid },
        persistentVolumeReclaimPolicy: 'Delete',
        nodeAffinity: { required: { nodeSelectorTerms: [ON_THIS_NODE] } },
      },
    });
  });

  mirror(client, VOLUME, async (volume, isGone) => {
    const { metadata, spec, status } = volume;
    if (isGone || metadata.deletionTimestamp || metadata.annotations?.[PROVISIONED_BY] !== PROVISIONER) return;
    if (status?.phase !== 'Released' || spec.persistentVolumeReclaimPolicy !== 'Delete') return;
    await rm(path.join(folder, 'volumes', metadata.name), { recursive: true, force: true });
    await client.delete(volume);
  });
}
