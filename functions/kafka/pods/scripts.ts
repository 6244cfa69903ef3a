// What runs in the pods, under the image's bash and BusyBox.
import { CONFIG_PATH, FIRST_NODE_ID, PORTS, type Role, TLS_PATH } from '../model/names.ts';

export const RACK_PATH = '/etc/rack';

const bash = (...lines: (string | false | undefined)[]): string[] => ['bash', '-c', lines.filter(Boolean).join('\n')];

// `$[ ]`, since the kubelet gives `$(` a meaning of its own.
const nodeId = (role: Role): string => `$[${FIRST_NODE_ID[role]} + \${POD_NAME##*-}]`;

/** Bash stays the first process. It reaps what BusyBox's `timeout` leaves behind at each probe, and Java would not. */
const supervised = (whileStopping: string): string =>
  `stop() {
  kill $kafka
  ${whileStopping}
  wait $kafka
  exit
}
/etc/kafka/docker/run &
kafka=$!
trap stop TERM
wait $kafka`;

/**
 * A broker that is told to stop waits for a controller to approve, until the kubelet kills it. If none is left, as in a
 * namespace that is being deleted, this kills it sooner. One that was approved has closed its port, and may take its time.
 */
const killIfStranded = (controllers: string[]): string =>
  `listens() { timeout 2 bash -c "exec 3<>/dev/tcp/$1" 2>/dev/null; }
  SECONDS=0
  while sleep 1 && kill -0 $kafka 2>/dev/null; do
    for controller in ${controllers.map((address) => address.replace(':', '/')).join(' ')}; do
      listens $controller && SECONDS=0 && break
    done
    if [ $SECONDS -ge 10 ] && listens localhost/${PORTS.local}; then
      echo "No controller is left to approve the shutdown."
      kill -9 $kafka
    fi
  done`;

/** @param controllers Their addresses, as `host:port`. */
export const start = (role: Role, controllers: string[], metricsAgent?: string): string[] =>
  bash(
    `export KAFKA_NODE_ID=${nodeId(role)}`,
    metricsAgent &&
      `export KAFKA_OPTS="\${KAFKA_OPTS-} -javaagent:${metricsAgent}=${PORTS.metrics}:${CONFIG_PATH}/metrics.yaml"`,
    supervised(role === 'broker' ? killIfStranded(controllers) : ''),
  );

/** When all pods are deleted at once, a controller serves on until the brokers have had their shutdown approved. */
export const outlastBrokers = ['sleep', '10'];

export const awaitRack = bash(
  'echo "Waiting for the operator to set the rack. The status of the KafkaCluster says why, if it cannot."',
  `until [ -s ${RACK_PATH}/rack ]; do sleep 1; done`,
);

/** The smallest ApiVersions request. A process that hangs still accepts connections, but does not answer this. */
const API_VERSIONS = String.raw`\x00\x00\x00\x0a\x00\x12\x00\x00\x00\x00\x00\x01\xff\xff`;

/** Fails on a partition that has a leader to catch up with, and lacks this broker. One being moved here is no lack. */
const BROKER_IN_SYNC = String.raw`
function has(field) { return $0 ~ ("\t" field ": ([0-9]+,)*" id "(,|\t|$)") }
has("Replicas") && !has("Isr") && !has("Adding Replicas") && !/\tLeader: none/ { print "Not in sync:" $0; exit 1 }`;

/** Compares when this controller and the leader last had the whole log. An idle log grows twice a second. */
const CONTROLLER_IN_SYNC = `
$1 == "NodeId" { for (i = 1; i <= NF; i++) if ($i == "LastCaughtUpTimestamp") column = i }
$NF == "Leader" { leader = $column }
$1 == id { own = $column }
END { if (!(own > 0 && leader > 0 && leader - own < 3000)) { print "Not caught up with the quorum"; exit 1 } }`;

const answers = (port: number): string =>
  `exec 3<>/dev/tcp/localhost/${port} && printf '${API_VERSIONS}' >&3 && read -r -d '' -t 10 -u 3 || exit 1\nexec 3>&-`;

interface Check {
  answers: string | false;
  /** Spares the tool, which costs a JVM. */
  unlessPassed: string;
  tool: string;
  verdict: string;
}

/**
 * A broker must catch up once, and from then on only answer. If falling behind made it unready, brokers that all
 * lagged somewhere would empty the bootstrap Service. Before a restart, the operator asks Kafka itself.
 */
const brokerCheck = (login: string): Check => ({
  answers: answers(PORTS.local),
  unlessPassed: '[ -e $passed ] && exit 0',
  tool: `kafka-topics.sh --bootstrap-server localhost:${PORTS.replication}${login} --describe --under-replicated-partitions`,
  verdict: BROKER_IN_SYNC,
});

const controllerCheck = (login: string): Check => ({
  answers: !login && answers(PORTS.controller),
  unlessPassed: 'find $passed -mmin -1 2>/dev/null | grep -q . && exit 0',
  tool: `kafka-metadata-quorum.sh --bootstrap-controller localhost:${PORTS.controller}${login} describe --replication`,
  verdict: CONTROLLER_IN_SYNC,
});

/** The tool gets none of the server's variables. With a user's KAFKA_OPTS or JMX_PORT, it would want the server's ports. */
const TOOL_VARIABLES =
  'PATH="$PATH" JAVA_HOME="$JAVA_HOME" KAFKA_HEAP_OPTS=-Xmx256m ' +
  'KAFKA_JVM_PERFORMANCE_OPTS="-Xms16m -XX:+UseSerialGC -XX:TieredStopAtLevel=1"';

/**
 * Passes when this node is in sync. It judges no other node, so one outage makes one pod unready.
 * The file that records a pass goes with the container.
 */
export function inSync(role: Role, isEncrypted = false): string[] {
  const login = isEncrypted ? ` --command-config ${TLS_PATH}/tools.properties` : '';
  const { answers, unlessPassed, tool, verdict } = role === 'broker' ? brokerCheck(login) : controllerCheck(login);
  return bash(
    'passed=/tmp/in-sync',
    answers,
    unlessPassed,
    'rm -f $passed',
    `report=\`env -i ${TOOL_VARIABLES} timeout 40 /opt/kafka/bin/${tool}\` || exit 1`,
    `awk -v id=${nodeId(role)} '${verdict}' <<<"$report" && touch $passed`,
  );
}
