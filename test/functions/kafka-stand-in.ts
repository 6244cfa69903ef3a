// Stands in for the connection to Kafka, and for the controllers that would run a cluster's pods.
// test/servers/kafka.server.ts asks the same of real Kafka.

export function standIn() {
  const kafka = {
    level: 27,
    stored: new Map(),
    passwords: new Map(),
    acls: new Map(),
    defaults: {},
    brokers: [],
    put(name: string, id: string, settings = {}, replicas = [0], count = 1) {
      const partition = { leader: replicas[0], replicas, inSync: replicas, adding: [], removing: [] };
      const partitions = Array.from({ length: count }, (_, index) => ({ index, ...partition }));
      kafka.stored.set(name, { name, id, settings, partitions });
    },
    close: async () => {},
    metadataVersion: async () => ({ level: kafka.level, supported: 30 }),
    raiseMetadataVersion: async (level) => Object.assign(kafka, { level }),
    clusterSettings: async () => kafka.defaults,
    changeClusterSettings: async (changes) => Object.assign(kafka.defaults, changes),
    topics: async (name) => [...kafka.stored.values()].filter((topic) => !name || topic.name === name),
    async createTopic(name, { partitions, replicas = 1 }, settings) {
      kafka.put(name, `id-of-${name}`, settings, [...Array(replicas).keys()], partitions);
      return kafka.stored.get(name).id;
    },
    deleteTopic: async (name) => kafka.stored.delete(name),
    topicSettings: async (name) => kafka.stored.get(name).settings,
    changeTopicSettings: async (name, changes) => Object.assign(kafka.stored.get(name).settings, changes),
    hasPassword: async (name) => kafka.passwords.has(name),
    setPassword: async (name, password) => kafka.passwords.set(name, password),
    deletePassword: async (name) => kafka.passwords.delete(name),
    aclsBeyond: async (name, acls) =>
      (kafka.acls.get(name) ?? []).map(wordsOf).filter((acl) => !acls.map(wordsOf).includes(acl)),
    setAcls: async (name, acls) => !kafka.acls.set(name, acls),
  };
  return kafka;
}

const wordsOf = ({ permission, operation, pattern, resource, name }) =>
  `${permission} ${operation} on ${pattern} ${resource} ${name}`;

/** Gives a cluster its pods, all current and ready. */
export async function runPods(cluster, name: string, { sidecars = [], namespace = 'default' } = {}) {
  const place = { namespace };
  for (const set of [name, `${name}-controller`]) {
    const { replicas, template } = (await cluster.get('StatefulSet', set, place)).spec;
    const { metadata, spec } = template;
    const counts = { replicas, readyReplicas: replicas, updatedReplicas: replicas, availableReplicas: replicas };
    const revisions = { updateRevision: 'first', currentRevision: 'first' };
    const takeUp = (live) => {
      live.status = { ...counts, ...revisions, observedGeneration: live.metadata.generation };
    };
    await cluster.tamper('StatefulSet', set, takeUp, place);
    for (let ordinal = 0; ordinal < replicas; ordinal++) {
      const labels = { ...metadata.labels, 'controller-revision-hash': 'first' };
      const volumes = [...spec.volumes, { name: 'data', emptyDir: {} }];
      await cluster.apply({
        apiVersion: 'v1',
        kind: 'Pod',
        metadata: { ...metadata, ...place, labels, name: `${set}-${ordinal}` },
        spec: { ...spec, volumes, containers: [...sidecars, ...spec.containers] },
      });
      const start = (live) => {
        Object.assign(live.status, { podIP: '127.0.0.1', conditions: [{ type: 'Ready', status: 'True' }] });
      };
      await cluster.tamper('Pod', `${set}-${ordinal}`, start, place);
    }
  }
  await cluster.settle();
}
