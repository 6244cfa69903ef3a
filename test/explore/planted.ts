// Small operators, each of which is made with a fault or without. The faults are of the kinds that Acto and Sieve report.
import { randomUUID } from 'node:crypto';
import { defineFunction, PermanentError } from 'stillpoint';
import * as z from 'zod';

export const CONFIG_MAP = { apiVersion: 'v1', kind: 'ConfigMap' };
export const SECRET = { apiVersion: 'v1', kind: 'Secret' };
export const SERVICE = { apiVersion: 'v1', kind: 'Service' };
export const DEPLOYMENT = { apiVersion: 'apps/v1', kind: 'Deployment' };
const BUDGET = { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget' };

const labels = { app: 'web' };
export const configMap = (data, name = 'web') => ({ ...CONFIG_MAP, metadata: { name }, data });
export const deployment = ({ replicas = 1, image = 'web:1', annotations = {}, ...container }) => ({
  ...DEPLOYMENT,
  metadata: { name: 'web' },
  spec: {
    replicas,
    selector: { matchLabels: labels },
    template: { metadata: { labels, annotations }, spec: { containers: [{ name: 'web', image, ...container }] } },
  },
});
const imageIn = (live) => live?.spec.template.spec.containers[0].image;
const idOf = ({ metadata }) => `${metadata.namespace}/${metadata.name}`;

const replicas = z.int().min(0).max(9).default(2);
const version = z.enum(['1', '2', '3']).default('1');

/** A function of a kind that no other has, with its sample. */
export function operator(name, { spec, sample = {}, resource, options, ...hooks }) {
  const kind = name.replace(/(?:^|-)(\w)/g, (_, letter) => letter.toUpperCase());
  return {
    fn: defineFunction({
      name,
      resource: { group: 'explore.example.com', version: 'v1', kind, spec: z.object(spec), ...resource },
      ...hooks,
    }),
    sample: { apiVersion: 'explore.example.com/v1', kind, metadata: { name: 'shop' }, spec: sample },
    options,
  };
}

/** By name: the oracle that must find it, a field that the report must name, and how it is made. */
const FAULTS = {
  'first-peer': {
    oracle: 'Errors',
    field: 'spec.peers',
    make: (isFaulty) => ({
      spec: { peers: z.array(z.string()), replicas },
      sample: { peers: ['a:1', 'b:1'] },
      owns: [CONFIG_MAP],
      reconcile({ parent: { spec } }) {
        if (!isFaulty && spec.peers.length === 0) throw new PermanentError('Give a peer.');
        const [leader] = spec.peers[0].split(':');
        return { children: [configMap({ leader, peers: spec.peers.join(), replicas: String(spec.replicas) })] };
      },
    }),
  },
  'budget-at-zero': {
    oracle: 'Errors',
    field: 'spec.replicas',
    make: (isFaulty) => ({
      spec: { replicas, version },
      owns: [DEPLOYMENT, BUDGET],
      reconcile({ parent: { spec } }) {
        const minAvailable = isFaulty ? spec.replicas - 1 : Math.max(spec.replicas - 1, 0);
        const budget = {
          ...BUDGET,
          metadata: { name: 'web' },
          spec: { minAvailable, selector: { matchLabels: labels } },
        };
        return { children: [deployment({ replicas: spec.replicas, image: `web:${spec.version}` }), budget] };
      },
    }),
  },
  'two-switches': {
    oracle: 'Errors',
    field: 'spec.metrics',
    make: (isFaulty) => ({
      spec: { metrics: z.boolean().default(false), version, tls: z.object({ secret: z.string() }).optional() },
      sample: { tls: { secret: 'web' } },
      owns: [CONFIG_MAP],
      reconcile({ parent: { spec } }) {
        const scraper = spec.metrics && (isFaulty || spec.tls) ? spec.tls.secret : String(spec.metrics);
        return { children: [configMap({ scraper, tls: spec.tls?.secret ?? '', version: spec.version })] };
      },
    }),
  },
  'no-conditions-yet': {
    oracle: 'Errors',
    make: (isFaulty) => ({
      spec: { replicas },
      owns: [DEPLOYMENT],
      async reconcile({ parent: { spec }, live }) {
        const [current] = await live('Deployment');
        const conditions = current && (isFaulty ? current.status.conditions : (current.status.conditions ?? []));
        return { children: [deployment(spec)], status: { phase: current ? conditions[0]?.type : 'New' } };
      },
    }),
  },

  'lost-limits': {
    oracle: 'Every field counts',
    field: 'spec.resources.limits',
    make: (isFaulty) => {
      const amounts = z.record(z.string(), z.string()).optional();
      return {
        spec: { resources: z.object({ requests: amounts, limits: amounts }).optional(), replicas },
        owns: [DEPLOYMENT],
        reconcile({ parent: { spec } }) {
          const resources = isFaulty ? { requests: spec.resources?.requests } : spec.resources;
          return { children: [deployment({ replicas: spec.replicas, resources })] };
        },
      };
    },
  },
  'unsent-days': {
    oracle: 'Every field counts',
    field: 'spec.backup.days',
    make: (isFaulty) => {
      const policies = new Map();
      const backup = z.object({ enabled: z.boolean().default(false), days: z.int().min(1).max(30).default(7) });
      return {
        spec: { backup: backup.prefault({}) },
        options: { outside: (parent) => policies.get(idOf(parent)) },
        effect({ parent }) {
          const { enabled, days } = parent.spec.backup;
          policies.set(idOf(parent), enabled ? { days: isFaulty ? 7 : days } : {});
        },
        reconcile: () => ({ children: [] }),
      };
    },
  },

  'merged-annotations': {
    oracle: 'No history',
    field: 'spec.annotations',
    make: (isFaulty) => ({
      spec: { annotations: z.record(z.string(), z.string()).default({}), replicas },
      owns: [DEPLOYMENT],
      async reconcile({ parent: { spec }, live }) {
        const [current] = await live('Deployment');
        const annotations = { ...(isFaulty && current?.spec.template.metadata.annotations), ...spec.annotations };
        return { children: [deployment({ replicas: spec.replicas, annotations })] };
      },
    }),
  },
  'never-revoked': {
    oracle: 'No history',
    field: 'spec.readers',
    make: (isFaulty) => {
      const grants = new Map();
      return {
        spec: { readers: z.array(z.string()) },
        sample: { readers: ['ada'] },
        options: { outside: (parent) => grants.get(idOf(parent)) },
        effect({ parent }) {
          const kept = (isFaulty && grants.get(idOf(parent))) || [];
          grants.set(idOf(parent), new Set([...kept, ...parent.spec.readers]));
        },
        reconcile: () => ({ children: [] }),
      };
    },
  },

  'waits-for-rollout': {
    oracle: 'Recovery',
    field: 'spec.version',
    make: (isFaulty) => ({
      spec: { version },
      owns: [DEPLOYMENT],
      async reconcile({ parent: { spec }, live }) {
        const [current] = await live('Deployment');
        if (isFaulty && current && !current.status?.readyReplicas && imageIn(current) !== `web:${spec.version}`)
          throw new PermanentError('A rollout is under way.');
        return { children: [deployment({ image: `web:${spec.version}` })] };
      },
    }),
  },
  'awaits-migration': {
    oracle: 'Recovery',
    field: 'spec.version',
    make: (isFaulty) => ({
      spec: { version, replicas },
      owns: [DEPLOYMENT, { apiVersion: 'batch/v1', kind: 'Job' }],
      async reconcile({ parent: { spec }, live }) {
        const running = (await live('Job')).find(({ status }) => !status?.succeeded);
        const target = (isFaulty && running?.metadata.name.at(-1)) || spec.version;
        const pod = { restartPolicy: 'Never', containers: [{ name: 'migrate', image: `web:${target}` }] };
        const metadata = { name: `migrate-${target}` };
        const job = { apiVersion: 'batch/v1', kind: 'Job', metadata, spec: { template: { spec: pod } } };
        const web = deployment({ image: `web:${target}`, replicas: spec.replicas });
        return { children: [job, { ...web, stillpoint: { after: [job] } }] };
      },
    }),
  },

  'second-bucket': {
    oracle: 'Crashes',
    make: (isFaulty) => {
      const buckets = [];
      const bucketsOf = (parent) => buckets.filter(({ owner }) => owner === idOf(parent));
      return {
        spec: { version },
        options: { outside: bucketsOf },
        effect({ parent }) {
          const known = bucketsOf(parent).find(({ id }) => !isFaulty || id === parent.status?.id);
          const bucket = known ?? { id: randomUUID(), owner: idOf(parent) };
          if (!known) buckets.push(bucket);
          bucket.version = parent.spec.version;
          return { status: { id: bucket.id } };
        },
        reconcile: () => ({ children: [] }),
      };
    },
  },
  'marked-too-early': {
    oracle: 'Crashes',
    field: 'spec.version',
    make: (isFaulty) => ({
      spec: { version, replicas },
      owns: [CONFIG_MAP, DEPLOYMENT],
      async reconcile({ parent: { spec }, live }) {
        const [[mark], [current]] = [await live('ConfigMap'), await live('Deployment')];
        const isDone = isFaulty && current && mark?.data.version === spec.version;
        const image = isDone ? imageIn(current) : `web:${spec.version}`;
        return { children: [configMap({ version: spec.version }), deployment({ image, replicas: spec.replicas })] };
      },
    }),
  },

  'counts-generations': {
    oracle: 'Missed events',
    field: 'spec.version',
    make: (isFaulty) => ({
      spec: { version },
      owns: [DEPLOYMENT],
      async reconcile({ parent: { metadata, spec, status }, live }) {
        const [current] = await live('Deployment');
        const isEdited = metadata.generation === (status?.observedGeneration ?? 0) + 1;
        return {
          children: [
            deployment({ image: isFaulty && current && !isEdited ? imageIn(current) : `web:${spec.version}` }),
          ],
        };
      },
    }),
  },
  'stale-precondition': {
    oracle: 'Missed events',
    field: 'spec.replicas',
    make: (isFaulty) => {
      const pools = new Map();
      return {
        spec: { replicas },
        options: { outside: (parent) => ({ size: pools.get(idOf(parent))?.size }) },
        effect({ parent }) {
          const { generation } = parent.metadata;
          const { revision = 0 } = pools.get(idOf(parent)) ?? {};
          if (isFaulty ? revision === generation - 1 : revision < generation)
            pools.set(idOf(parent), { revision: generation, size: parent.spec.replicas });
        },
        reconcile: () => ({ children: [] }),
      };
    },
  },
};

export const PLANTED = Object.entries(FAULTS).map(([name, { make, ...expected }]) => ({
  name,
  ...expected,
  faulty: () => operator(name, make(true)),
  twin: () => operator(`${name}-twin`, make(false)),
}));
