// Values that make sense for what a field seems to be. Hosts and addresses are of the ranges that lead nowhere.
import { isRecord, type JsonObject } from '../../../kube/json.ts';
import type { Shape } from './shape.ts';

const URLS = ['https://one.example.invalid', 'https://two.example.invalid/path'];
const HOSTS = ['one.example.invalid', 'two.example.invalid'];
const EMAILS = ['one@example.invalid', 'two@example.invalid'];
const RANGES = ['192.0.2.0/24', '198.51.100.0/24'];
const ADDRESSES = ['192.0.2.1', '192.0.2.2'];

/** By the field's name. Requests stay below limits. */
const STRINGS: [RegExp, string[]][] = [
  [/^(requests|limits|quota|hard|overhead|capacity) key$/, ['cpu', 'memory']],
  [/ key$/, []],
  [/^requests$/, ['10m', '20m']],
  [/^(limits|quota|hard|overhead|capacity)$/, ['8G', '16G']],
  [/cpu$/i, ['250m', '500m']],
  [/(memory|size|storage)$/i, ['1Gi', '2Gi']],
  [/image$/i, ['images.example.invalid/one:1.0.0', 'images.example.invalid/two:2.0.0']],
  [/(version|tag)$/i, ['1.2.3', '2.0.0']],
  [/(url|uri|endpoint)s?$/i, URLS],
  [/(host|hostname|domain)s?$/i, HOSTS],
  [/(cidr|range)s?$/i, RANGES],
  [/(^ip|IP|Ip)s?$/, ADDRESSES],
  [/e?mails?$/i, EMAILS],
  [/(path|dir|directory)s?$/i, ['/one', '/two/three']],
  [/(schedule|cron)$/i, ['0 4 * * *', '30 5 * * 1']],
  [/timezone$/i, ['Europe/Oslo', 'Asia/Tokyo']],
  [/(timeout|interval|duration|ttl|period)$/i, ['30s', '5m']],
  [/topologyKey$/, ['topology.kubernetes.io/zone', 'kubernetes.io/hostname']],
  [/PullPolicy$/i, ['Always', 'IfNotPresent']],
];

export const stringsNamed = (name: string): string[] => STRINGS.find(([pattern]) => pattern.test(name))?.[1] ?? [];

const BY_FORMAT: Record<string, string[]> = {
  cidr: [...RANGES, '2001:db8:1::/48', '2001:db8:2::/48'],
  date: ['2101-02-03', '2001-02-03'],
  'date-time': ['2101-02-03T04:05:06Z', '2001-02-03T04:05:06Z'],
  email: EMAILS,
  ipv4: ADDRESSES,
  ipv6: ['2001:db8::1', '2001:db8::2'],
  uri: URLS,
  uuid: ['00000000-0000-4000-8000-000000000001', '00000000-0000-4000-8000-000000000002'],
};

export const stringsOfFormat = (format = ''): string[] => BY_FORMAT[format] ?? [];

/** For a string that takes nothing plainer. */
export const FORMATTED_STRINGS = [
  ...['1Gi', '2Gi', 'ONE', 'TWO'],
  ...STRINGS.flatMap(([, values]) => values),
  ...Object.values(BY_FORMAT).flat(),
];

interface Embedded {
  /** A field by which the type is known. */
  mark: string;
  /** The name by which it is known, where the schema takes anything. */
  name?: RegExp;
  values: JsonObject[];
  /** Set if each value is a change to the present one. This stands in where there is none. */
  base?: JsonObject;
}

const labelled = (value: string): JsonObject => ({ matchLabels: { 'example.com/role': value } });
const container = { name: 'extra', image: 'images.example.invalid/one:1.0.0' };
const onNodes = { matchExpressions: [{ key: 'kubernetes.io/os', operator: 'In', values: ['linux'] }] };
const apart = { topologyKey: 'kubernetes.io/hostname', labelSelector: labelled('one') };

const EMBEDDED: Embedded[] = [
  {
    mark: 'nodeAffinity',
    name: /^affinity$/,
    values: [
      { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [onNodes] } } },
      { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] } },
    ],
  },
  {
    mark: 'tolerationSeconds',
    name: /^tolerations$/,
    values: [
      { key: 'example.com/one', operator: 'Exists', effect: 'NoSchedule' },
      { key: 'example.com/two', operator: 'Equal', value: 'yes', effect: 'NoExecute' },
    ],
  },
  {
    mark: 'maxSkew',
    name: /^topologySpreadConstraints$/,
    values: [
      { ...apart, maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule' },
      { ...apart, maxSkew: 2, whenUnsatisfiable: 'ScheduleAnyway' },
    ],
  },
  { mark: 'matchExpressions', name: /^(label|pod|namespace)Selector$/, values: [labelled('one'), labelled('two')] },
  {
    mark: 'ipBlock',
    name: /^(from|to|peers)$/,
    values: [{ podSelector: labelled('one') }, { ipBlock: { cidr: RANGES[0] } }],
  },
  {
    mark: 'valueFrom',
    name: /^env$/,
    values: [
      { name: 'EXTRA_ONE', value: 'one' },
      { name: 'EXTRA_TWO', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
    ],
  },
  {
    mark: 'emptyDir',
    name: /^volumes$/,
    values: [
      { name: 'extra-one', emptyDir: {} },
      { name: 'extra-two', emptyDir: { medium: 'Memory' } },
    ],
  },
  {
    mark: 'subPathExpr',
    name: /^volumeMounts$/,
    values: [
      { name: 'extra-one', mountPath: '/extra/one' },
      { name: 'extra-two', mountPath: '/extra/two', readOnly: true },
    ],
  },
  { mark: 'procMount', name: /securityContext$/i, values: [{ runAsUser: 1234 }, { runAsNonRoot: true }] },
  { mark: 'fsGroupChangePolicy', values: [{ runAsUser: 1234 }, { fsGroup: 1234 }] },
  {
    mark: 'terminationMessagePath',
    name: /^(containers|initContainers|sidecars)$/,
    base: container,
    values: [{ args: ['one'] }, { name: 'extra-two', workingDir: '/two' }],
  },
  {
    mark: 'hostPID',
    base: { containers: [container] },
    values: [{ terminationGracePeriodSeconds: 7 }, { nodeSelector: { 'kubernetes.io/os': 'linux' } }],
  },
  {
    mark: 'backoffLimitPerIndex',
    base: { template: { spec: { restartPolicy: 'Never', containers: [container] } } },
    values: [{ backoffLimit: 2 }, { activeDeadlineSeconds: 600 }],
  },
  {
    mark: 'creationTimestamp',
    base: {},
    values: [{ labels: { 'example.com/one': 'yes' } }, { annotations: { 'example.com/two': 'yes' } }],
  },
  {
    mark: 'claims',
    name: /^resources$/,
    values: [{ requests: { cpu: '10m' } }, { requests: { memory: '16Mi' }, limits: { memory: '2Gi' } }],
  },
];

/** Whole values for a type of Kubernetes, whose fields depend on each other in ways that no schema tells. */
export function embeddedValues(shape: Shape, current: unknown): unknown[] | undefined {
  const known = EMBEDDED.find(({ mark, name }) =>
    shape.type === 'object' ? Object.hasOwn(shape.properties, mark) : shape.type === 'opaque' && name?.test(shape.name),
  );
  const base = known?.base && (isRecord(current) ? current : known.base);
  const values = known?.values.map((value) => ({ ...base, ...value })).filter((value) => fits(shape, value));
  return values?.length ? values : undefined;
}

/** An author's own object may share a field's name with one of Kubernetes. zod would drop the fields that it lacks. */
const fits = (shape: Shape, value: JsonObject): boolean =>
  shape.accepts(value) &&
  (shape.type !== 'object' || Object.keys(value).every((key) => Object.hasOwn(shape.properties, key)));
