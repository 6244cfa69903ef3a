import * as z from 'zod';
import type { Container } from '../definition/types/kinds.ts';
import {
  boolean,
  fieldRef,
  int,
  type ObjectOf,
  optional,
  resourceFieldRef,
  resources,
  string,
  strings,
} from './common.ts';

const source = optional({ name: string, optional: boolean });
const keyRef = source.extend({ key: string });

export const envVar = optional({
  value: string,
  valueFrom: optional({
    configMapKeyRef: keyRef,
    secretKeyRef: keyRef,
    fieldRef,
    resourceFieldRef,
    fileKeyRef: optional({ optional: boolean }).extend({ key: string, path: string, volumeName: string }),
  }),
}).extend({ name: string });

const port = z.union([int, string]);

const actions = {
  exec: optional({ command: strings }),
  httpGet: optional({
    host: string,
    path: string,
    scheme: z.enum(['HTTP', 'HTTPS']),
    httpHeaders: z.array(z.object({ name: string, value: string })),
  }).extend({ port }),
  tcpSocket: optional({ host: string }).extend({ port }),
};

const handler = optional({ ...actions, sleep: z.object({ seconds: int }) });

const probe = optional({
  ...actions,
  grpc: optional({ service: string }).extend({ port: int }),
  initialDelaySeconds: int,
  periodSeconds: int,
  timeoutSeconds: int,
  successThreshold: int,
  failureThreshold: int,
  terminationGracePeriodSeconds: int,
});

const profile = optional({ localhostProfile: string }).extend({
  type: z.enum(['RuntimeDefault', 'Localhost', 'Unconfined']),
});

/** What the security contexts of a pod and of a container share. */
export const security = {
  runAsUser: int,
  runAsGroup: int,
  runAsNonRoot: boolean,
  appArmorProfile: profile,
  seccompProfile: profile,
  seLinuxOptions: optional({ level: string, role: string, type: string, user: string }),
  windowsOptions: optional({
    gmsaCredentialSpec: string,
    gmsaCredentialSpecName: string,
    hostProcess: boolean,
    runAsUserName: string,
  }),
};

/** A container's. A pod has `podSecurityContext`. */
export const securityContext = optional({
  ...security,
  allowPrivilegeEscalation: boolean,
  capabilities: optional({ add: strings, drop: strings }),
  privileged: boolean,
  procMount: string,
  readOnlyRootFilesystem: boolean,
});

export const volumeMount = optional({
  readOnly: boolean,
  recursiveReadOnly: string,
  mountPropagation: string,
  subPath: string,
  subPathExpr: string,
}).extend({ name: string, mountPath: string });

export const restartPolicy = z.enum(['Always', 'OnFailure', 'Never']);

export const container: ObjectOf<Container> = optional({
  image: string,
  imagePullPolicy: z.enum(['Always', 'IfNotPresent', 'Never']),
  command: strings,
  args: strings,
  workingDir: string,
  env: z.array(envVar),
  envFrom: z.array(optional({ prefix: string, configMapRef: source, secretRef: source })),
  ports: z.array(
    optional({ name: string, protocol: z.enum(['TCP', 'UDP', 'SCTP']), hostIP: string, hostPort: int }).extend({
      containerPort: int,
    }),
  ),
  resources,
  resizePolicy: z.array(z.object({ resourceName: string, restartPolicy: string })),
  restartPolicy,
  restartPolicyRules: z.array(
    optional({ exitCodes: optional({ values: z.array(int) }).extend({ operator: string }) }).extend({ action: string }),
  ),
  volumeMounts: z.array(volumeMount),
  volumeDevices: z.array(z.object({ name: string, devicePath: string })),
  livenessProbe: probe,
  readinessProbe: probe,
  startupProbe: probe,
  lifecycle: optional({ postStart: handler, preStop: handler, stopSignal: string }),
  securityContext,
  stdin: boolean,
  stdinOnce: boolean,
  tty: boolean,
  terminationMessagePath: string,
  terminationMessagePolicy: string,
}).extend({ name: string });
