import * as z from 'zod';
import {
  boolean,
  fieldRef,
  int,
  labelSelector,
  localReference,
  optional,
  quantities,
  quantity,
  resourceFieldRef,
  string,
  stringMap,
  strings,
  templateMetadata,
} from './common.ts';

const keys = { optional: boolean, items: z.array(optional({ mode: int }).extend({ key: string, path: string })) };
const podFields = { items: z.array(optional({ mode: int, fieldRef, resourceFieldRef }).extend({ path: string })) };

const projection = optional({
  configMap: optional({ name: string, ...keys }),
  secret: optional({ name: string, ...keys }),
  downwardAPI: optional(podFields),
  serviceAccountToken: optional({ audience: string, expirationSeconds: int }).extend({ path: string }),
  clusterTrustBundle: optional({ name: string, signerName: string, labelSelector, optional: boolean }).extend({
    path: string,
  }),
  podCertificate: optional({
    certificateChainPath: string,
    credentialBundlePath: string,
    keyPath: string,
    maxExpirationSeconds: int,
  }).extend({ keyType: string, signerName: string }),
});

const dataSource = optional({ apiGroup: string }).extend({ kind: string, name: string });

const claimSpec = optional({
  accessModes: strings,
  resources: optional({ requests: quantities, limits: quantities }),
  selector: labelSelector,
  storageClassName: string,
  volumeAttributesClassName: string,
  volumeMode: string,
  volumeName: string,
  dataSource,
  dataSourceRef: dataSource.extend({ namespace: string.optional() }),
});

const disk = { fsType: string, readOnly: boolean };

/** The drivers that Kubernetes has deprecated in favour of CSI are left out. */
export const volume = optional({
  configMap: optional({ name: string, defaultMode: int, ...keys }),
  secret: optional({ secretName: string, defaultMode: int, ...keys }),
  downwardAPI: optional({ defaultMode: int, ...podFields }),
  projected: optional({ defaultMode: int, sources: z.array(projection) }),
  emptyDir: optional({ medium: string, sizeLimit: quantity }),
  hostPath: optional({ type: string }).extend({ path: string }),
  image: optional({ reference: string, pullPolicy: string }),
  persistentVolumeClaim: optional({ readOnly: boolean }).extend({ claimName: string }),
  ephemeral: optional({ volumeClaimTemplate: optional({ metadata: templateMetadata }).extend({ spec: claimSpec }) }),
  csi: optional({ ...disk, nodePublishSecretRef: localReference, volumeAttributes: stringMap }).extend({
    driver: string,
  }),
  nfs: optional({ readOnly: boolean }).extend({ server: string, path: string }),
  fc: optional({ ...disk, lun: int, targetWWNs: strings, wwids: strings }),
  iscsi: optional({
    ...disk,
    chapAuthDiscovery: boolean,
    chapAuthSession: boolean,
    initiatorName: string,
    iscsiInterface: string,
    portals: strings,
    secretRef: localReference,
  }).extend({ iqn: string, lun: int, targetPortal: string }),
}).extend({ name: string });
