// What a function asks of its installation: rights and settings.
import { messageOf, UsageError } from '../kube/errors.ts';
import { isRecord } from '../kube/json.ts';
import {
  type Check,
  fields,
  flag,
  integerFrom,
  listOf,
  mapOf,
  matching,
  oneOf,
  optional,
  record,
  refuse,
  satisfying,
  text,
} from './checks.ts';
import type { PolicyRule, RolloutSettings, Settings } from './definition.ts';
import { toMilliseconds } from './duration.ts';

const secretName = matching(/^(?=.{1,253}$)[a-z0-9]([-a-z0-9.]*[a-z0-9])?$/, 'the name of a Secret');
const secretValue = fields({
  secret: secretName,
  key: matching(/^[-.\w]+$/, 'a key of the Secret'),
  optional: optional(flag),
});
const fieldValue = fields({
  fieldRef: matching(/^(metadata|spec|status)\.\w+(\['[^']+'\])?$/, 'a field of the pod, such as "spec.nodeName"'),
});
const envValue: Check<Settings['env'][string]> = (value, at) => {
  if (!isRecord(value)) return text(value, at);
  return 'fieldRef' in value ? fieldValue(value, at) : secretValue(value, at);
};
const envName = matching(
  /^(?!(PORT|K_(SERVICE|REVISION|CONFIGURATION|SINK|CE_OVERRIDES|CA_CERTS))$)[A-Za-z_][-.\w]*$/,
  'a variable name that Knative does not set itself',
);
const quantities = optional(
  mapOf(
    satisfying<string | number>(
      (value) => /^(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d+)?$/.test(String(value)),
      'a quantity, such as "250m" or "128Mi"',
    ),
  ),
);

const duration: Check<number> = (value, at) => {
  try {
    return toMilliseconds(value, at);
  } catch (error) {
    throw new UsageError(messageOf(error));
  }
};

const timeout: Check<number> = (value, at) => {
  const milliseconds = duration(value, at);
  return milliseconds > 0 && milliseconds <= 3_600_000 ? milliseconds : refuse(at, 'must be above 0, and at most 1h.');
};

/** Only what a cron schedule can say. */
const sweepInterval: Check<number> = (value, at) => {
  const minutes = duration(value, at) / 60_000;
  const divides = (part: number, whole: number): boolean => Number.isInteger(part) && whole % part === 0;
  if (divides(minutes, 60) || divides(minutes / 60, 24)) return minutes * 60_000;
  return refuse(at, 'must be minutes that divide an hour, or hours that divide a day, such as "30m" or "6h".');
};

export const sweepIntervalOf = ({ sweepIntervalMs = 600_000 }: Settings): number => sweepIntervalMs;

const maxWave: Check<RolloutSettings['maxWave']> = (value, at) => {
  if (Number.isSafeInteger(value) && Number(value) > 0) return { count: Number(value) };
  const percent = Number(/^(\d+(?:\.\d+)?) ?%$/.exec(String(value))?.[1]);
  return percent > 0 && percent <= 100
    ? { share: percent / 100 }
    : refuse(at, 'must be a number from 1, or a share such as "25%".');
};

const rolloutFields = fields({
  maxWave: optional(maxWave),
  soak: optional(duration),
  deadline: optional(duration),
  paused: optional(flag),
});

export const DEFAULT_ROLLOUT: RolloutSettings = {
  maxWave: { share: 0.25 },
  soakMs: 60_000,
  deadlineMs: 900_000,
  paused: false,
};

const rollout: Check<Settings['rollout']> = (value, at) => {
  if (value === false) return false;
  const {
    maxWave = DEFAULT_ROLLOUT.maxWave,
    soak: soakMs = DEFAULT_ROLLOUT.soakMs,
    deadline: deadlineMs = DEFAULT_ROLLOUT.deadlineMs,
    paused = false,
  } = rolloutFields(value, at);
  return deadlineMs > 0 ? { maxWave, soakMs, deadlineMs, paused } : refuse(`${at}.deadline`, 'must be above 0.');
};

const toleration = fields({
  key: optional(text),
  operator: optional(text),
  value: optional(text),
  effect: optional(oneOf('', 'NoSchedule', 'PreferNoSchedule', 'NoExecute')),
  tolerationSeconds: optional(integerFrom(0)),
});

const volumeName = matching(/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/, 'lower-case letters, digits and inner hyphens');

const volume: Check<Settings['volumes'][number]> = (value, at) => {
  const { name, ...sources } = record(value, at);
  if (Object.keys(sources).length !== 1) refuse(at, 'needs a name and one source, such as secret or emptyDir.');
  return { name: volumeName(name, `${at}.name`), ...mapOf(record)(sources, at) };
};

const volumeMount = fields({
  name: volumeName,
  mountPath: matching(/^\/(?!(app)?\/*$)/, 'an absolute path other than / and /app, which would hide the code'),
  readOnly: optional(flag),
  subPath: optional(text),
  subPathExpr: optional(text),
  mountPropagation: optional(text),
  recursiveReadOnly: optional(text),
});

const settingsFields = fields({
  timeout: optional(timeout),
  concurrency: optional(integerFrom(1)),
  sweepInterval: optional(sweepInterval),
  rollout: optional(rollout),
  env: mapOf(envValue, envName),
  secrets: listOf(secretName),
  accountAnnotations: mapOf(text),
  imagePullSecrets: listOf(secretName),
  minScale: optional(integerFrom(0)),
  maxScale: optional(integerFrom(1)),
  resources: optional(fields({ requests: quantities, limits: quantities })),
  nodeSelector: mapOf(text),
  tolerations: listOf(toleration),
  affinity: optional(
    fields({ nodeAffinity: optional(record), podAffinity: optional(record), podAntiAffinity: optional(record) }),
  ),
  volumes: listOf(volume),
  volumeMounts: listOf(volumeMount),
});

type Defaulted = 'timeoutMs' | 'concurrency' | 'minScale' | 'rollout';

export const givenSettings: Check<Omit<Settings, Defaulted> & Partial<Settings>> = (value = {}, at) => {
  const { timeout: timeoutMs, sweepInterval: sweepIntervalMs, ...rest } = settingsFields(value, at);
  return { timeoutMs, sweepIntervalMs, ...rest };
};

export const settings: Check<Settings> = (value, at) => {
  const {
    timeoutMs = 60_000,
    concurrency = 16,
    minScale = 0,
    rollout = DEFAULT_ROLLOUT,
    ...rest
  } = givenSettings(value, at);
  return refuseContradictions({ timeoutMs, concurrency, minScale, rollout, ...rest }, at);
};

export function refuseContradictions(checked: Settings, at: string): Settings {
  const { minScale, maxScale = Infinity, volumes, volumeMounts } = checked;
  if (minScale > maxScale) refuse(`${at}.minScale`, 'is above maxScale.');
  const names = volumes.map(({ name }) => name);
  for (const [index, name] of names.entries()) {
    if (names.indexOf(name) < index) refuse(`${at}.volumes`, `has ${name} twice.`);
    if (!volumeMounts.some((mount) => mount.name === name)) refuse(`${at}.volumeMounts`, `does not mount ${name}.`);
  }
  const stray = volumeMounts.find(({ name }) => !names.includes(name));
  return stray ? refuse(`${at}.volumes`, `lacks ${stray.name}, which is mounted.`) : checked;
}

const exactNames: Check<string[]> = (value, at) => {
  const names = listOf(matching(/^[^*]*$/, 'a name without a wildcard'))(value, at);
  return names.length > 0 ? names : refuse(at, 'needs at least one entry.');
};

export const policyRule: Check<PolicyRule> = fields({
  apiGroups: exactNames,
  resources: exactNames,
  verbs: exactNames,
  // An empty list would grant the right on every object.
  resourceNames: optional(exactNames),
});
