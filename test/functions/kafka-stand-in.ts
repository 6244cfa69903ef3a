// Stands in for the connection to Kafka, and for the controllers that would run a cluster's pods.
// test/servers/kafka asks the same of real Kafka.

export function standIn() {
  const kafka = {
    level: 27,
    stored: new Map(),
    passwords: new Map(),
    acls: new Map(),
    defaults: {},
    brokers: [],
    put(name: string, id: string, settings = {}, replicas = [0], count = 1) {
      const partition = { topic: name, leader: replicas[0], replicas, inSync: replicas, adding: [], removing: [] };
      const partitions = Array.from({ length: count }, (_, index) => ({ index, ...partition }));
      kafka.stored.set(name, { name, id, settings, partitions });
    },
    partitions: () => [...kafka.stored.values()].flatMap(({ partitions }) => partitions),
    /** Ends the moves that are under way. */
    arrive() {
      for (const partition of kafka.partitions()) {
        const replicas = partition.replicas.filter((id) => !partition.removing.includes(id));
        const leader = replicas.includes(partition.leader) || partition.leader < 0 ? partition.leader : replicas[0];
        Object.assign(partition, { leader, replicas, inSync: replicas, adding: [], removing: [] });
      }
    },
    async movePartitions(moves) {
      for (const { topic, index, replicas } of moves) {
        const partition = kafka.stored.get(topic).partitions[index];
        const adding = replicas.filter((id) => !partition.replicas.includes(id));
        const removing = partition.replicas.filter((id) => !replicas.includes(id));
        Object.assign(partition, { replicas: [...replicas, ...removing], adding, removing });
      }
    },
    async cancelMoves(moves) {
      for (const partition of moves.map(({ topic, index }) => kafka.stored.get(topic).partitions[index])) {
        const replicas = partition.replicas.filter((id) => !partition.adding.includes(id));
        Object.assign(partition, { replicas, adding: [], removing: [] });
      }
    },
    async electLeaders(topics) {
      for (const { name, indexes } of topics)
        for (const partition of indexes.map((index) => kafka.stored.get(name).partitions[index]))
          partition.leader = partition.replicas[0];
    },
    quorum: async () => ({ leader: 9000, lagging: [] }),
    settingsOfTopics: async () => new Map([...kafka.stored].map(([name, { settings }]) => [name, { ...settings }])),
    close: async () => {},
    metadataVersion: async () => ({ level: kafka.level, supported: 30 }),
    raiseMetadataVersion: async (level) => Object.assign(kafka, { level }),
    clusterSettings: async () => ({ ...kafka.defaults }),
    changeClusterSettings: async (changes) => change(kafka.defaults, changes),
    topics: async (name) => structuredClone([...kafka.stored.values()].filter((topic) => !name || topic.name === name)),
    async createTopic(name, { partitions, replicas = 1 }, settings) {
      kafka.put(name, `id-of-${name}`, settings, [...Array(replicas).keys()], partitions);
      return kafka.stored.get(name).id;
    },
    deleteTopic: async (name) => kafka.stored.delete(name),
    topicSettings: async (name) => kafka.stored.get(name).settings,
    changeTopicSettings: async (name, changes) => change(kafka.stored.get(name).settings, changes),
    hasPassword: async (name) => kafka.passwords.has(name),
    setPassword: async (name, password) => kafka.passwords.set(name, password),
    deletePassword: async (name) => kafka.passwords.delete(name),
    aclsBeyond: async (name, acls) =>
      (kafka.acls.get(name) ?? []).map(wordsOf).filter((acl) => !acls.map(wordsOf).includes(acl)),
    setAcls: async (name, acls) => !kafka.acls.set(name, acls),
  };
  return kafka;
}

function change(settings, changes) {
  for (const [name, value] of Object.entries(changes)) {
    if (value === undefined) delete settings[name];
    else settings[name] = value;
  }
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
      if (await cluster.get('Pod', `${set}-${ordinal}`, place)) continue;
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
