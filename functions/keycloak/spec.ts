// The Keycloak resource.
import type { Parent } from 'stillpoint';
import {
  affinity,
  envVar,
  labelSelector,
  toleration,
  topologySpreadConstraint,
  volume,
  volumeMount,
} from 'stillpoint/schemas';
import * as z from 'zod';

export const secretName = z.string().regex(/^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$/);
const secretKey = z.object({ name: secretName, key: z.string().regex(/^[-.\w]+$/) });
const quantities = z.record(z.string(), z.union([z.string(), z.number()]));

const database = z
  .object({
    vendor: z.enum(['postgres', 'mysql', 'mariadb', 'mssql', 'oracle', 'tidb']).default('postgres'),
    host: z.string().min(1).optional(),
    port: z.int32().min(1).max(65535).optional().describe("Left out, the vendor's usual one."),
    name: z.string().min(1).optional().describe('Left out, keycloak.'),
    schema: z.string().min(1).optional(),
    url: z.string().startsWith('jdbc:').optional().describe('A whole JDBC URL, in place of host, port and name.'),
    usernameSecret: secretKey,
    passwordSecret: secretKey,
  })
  .meta({
    rules: [
      {
        rule: 'has(self.url) ? !has(self.host) && !has(self.port) && !has(self.name) : has(self.host)',
        message: 'give either host (with port and name, if you like) or url',
      },
    ],
  });

const truststore = secretKey.extend({ kind: z.enum(['Secret', 'ConfigMap']).default('Secret') });

// The operator must know every option, to tell which changes can roll.
const extraVariable = envVar.refine(({ name }) => !/^KC(RAW)?_/i.test(name), {
  message: 'is an option of the server. Give it in spec.options or spec.secretOptions',
});

const extraVolume = volume.refine(({ name }) => name !== 'tls' && name !== 'truststores', {
  message: 'has a name that the operator uses',
});

const scheduling = z
  .object({
    nodeSelector: z.record(z.string(), z.string()),
    affinity,
    tolerations: z.array(toleration),
    topologySpreadConstraints: z.array(topologySpreadConstraint),
    priorityClassName: z.string(),
  })
  .partial();

const ipBlock = z.object({ cidr: z.string(), except: z.array(z.string()).optional() });
const peers = z.array(
  z
    .object({ podSelector: labelSelector, namespaceSelector: labelSelector, ipBlock })
    .partial()
    .refine(({ podSelector, namespaceSelector, ipBlock }) => !!(podSelector || namespaceSelector) !== !!ipBlock, {
      message: 'needs either selectors or an ipBlock',
    }),
);

const spec = z
  .object({
    instances: z.int32().min(0).default(1).describe('How many pods there are.'),
    image: z
      .string()
      .min(1)
      .optional()
      .describe('Left out, the server keeps the one that it has.')
      .meta({ sticky: true }),
    optimized: z.boolean().default(false).describe('The image has run `kc.sh build`, so a start can skip it.'),
    imagePullSecrets: z.array(z.object({ name: secretName })).optional(),
    hostname: z
      .string()
      .regex(/^([a-zA-Z0-9][-a-zA-Z0-9.]*|https?:\/\/[a-zA-Z0-9][-a-zA-Z0-9.]*(:\d{1,5})?(\/[-\w./]*)?)$/)
      .optional()
      .describe('The public name or URL. Left out, that of the Service.'),
    database,
    tlsSecret: secretName.optional().describe('A Secret with tls.crt and tls.key. Left out, the pods speak HTTP.'),
    options: z
      .record(z.string(), z.union([z.string(), z.number(), z.boolean()]))
      .default({})
      .describe('Further server options, by their names in keycloak.conf.'),
    secretOptions: z.record(z.string(), secretKey).default({}).describe('Options whose values are in Secrets.'),
    resources: z
      .object({ requests: quantities.optional(), limits: quantities.optional() })
      .default({ requests: { cpu: '500m' }, limits: { memory: '2Gi' } })
      .describe('Of each pod. The heap follows from the memory limit.'),
    ingress: z
      .object({
        className: z.string().optional(),
        annotations: z.record(z.string(), z.string()).optional(),
        tlsSecret: secretName.optional().describe('The certificate that the Ingress shows. Left out, spec.tlsSecret.'),
      })
      .optional()
      .describe('If set, an Ingress publishes the server under its hostname.'),
    networkPolicy: z
      .object({
        from: peers.optional().describe('Who may reach the server, beside the operator. Left out, everyone.'),
        managementFrom: peers.optional().describe('Who may reach health and metrics. Left out, everyone.'),
      })
      .optional()
      .describe("If set, a NetworkPolicy keeps the cache's ports to the server's own pods."),
    truststores: z.array(truststore).optional().describe('Certificates in PEM, which the server trusts.'),
    env: z.array(extraVariable).optional().describe('Further variables, such as JAVA_OPTS_APPEND.'),
    volumes: z.array(extraVolume).optional().describe('Further volumes, as for themes and providers.'),
    volumeMounts: z.array(volumeMount).optional(),
    scheduling: scheduling.optional().describe('As in a pod.'),
    operatorSecret: secretName
      .optional()
      .describe('An administrator for realms and clients: client-id and client-secret, or username and password.'),
  })
  .meta({ rules: [{ rule: '!has(self.ingress) || has(self.hostname)', message: 'ingress needs a hostname' }] });

const status = z.object({
  url: z.string().describe('Where the server is reached.'),
  adminSecret: z.string().describe("The Secret with the first administrator's username and password."),
  image: z.string(),
  instances: z.int32().describe('How many pods exist.'),
  readyInstances: z.int32(),
  selector: z.string().describe('Selects the pods.'),
});

export const resource = {
  group: 'keycloak.stillpoint.dev',
  version: 'v1alpha1',
  kind: 'Keycloak',
  spec,
  status,
  columns: [
    { name: 'Instances', jsonPath: '.status.readyInstances' },
    { name: 'URL', jsonPath: '.status.url' },
  ],
  scale: {
    specReplicasPath: '.spec.instances',
    statusReplicasPath: '.status.instances',
    labelSelectorPath: '.status.selector',
  },
  // A StatefulSet with a longer name cannot label its pods.
  nameSchema: z
    .string()
    .max(52)
    .regex(/^[a-z][-a-z0-9]*$/),
} as const;

export type Keycloak = Parent<typeof resource>;
export type SecretKey = z.infer<typeof secretKey>;
