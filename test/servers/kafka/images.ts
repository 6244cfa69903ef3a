// Images with the paths and variables of apache/kafka, from Maven Central's jars and the scripts below.
import { readdir } from 'node:fs/promises';
import path from 'node:path';
import { pushImage } from '../../node/images.ts';
import { javaRuntime } from '../java.ts';
import { fromMaven } from '../support.ts';

export const VERSIONS = { older: '4.2.1', newer: '4.3.1' };

/** The quick compiler and no verifier, since up to nine JVMs share one machine. */
export const THRIFT = ['-XX:TieredStopAtLevel=1', '-XX:-PrintWarnings', '-Xverify:none', '-Dfile.encoding=UTF-8'];

export const jarsOf = (version: string) =>
  fromMaven(
    `kafka-${version}`,
    ['kafka_2.13', 'kafka-tools'].map((id) => `org.apache.kafka:${id}:${version}`),
  );

async function jar(artifact: string) {
  const folder = await fromMaven(artifact.split(':').slice(1).join('-'), [artifact], { transitive: false });
  return path.join(
    folder,
    (await readdir(folder)).find((file) => file.endsWith('.jar')),
  );
}

export const loggerJar = () => jar('org.apache.logging.log4j:log4j-slf4j-impl:2.25.4');
export const agentJar = () => jar('io.prometheus.jmx:jmx_prometheus_javaagent:1.0.1');

const script = (...lines: string[]) => ['#!/bin/bash', 'set -e', ...lines, ''].join('\n');

const JMX = ['port=$JMX_PORT', 'authenticate=false', 'ssl=false'].map((one) => `-Dcom.sun.management.jmxremote.${one}`);

const SCRIPTS = {
  // Server and tools alike obey these variables. Only the server has a logger, so the tools are quiet.
  '/opt/kafka/bin/jvm': script(
    `[ -z "$JMX_PORT" ] || jmx="${JMX.join(' ')}"`,
    `exec java ${THRIFT.join(' ')} $KAFKA_HEAP_OPTS $KAFKA_JVM_PERFORMANCE_OPTS $jmx $KAFKA_OPTS -cp "/opt/kafka/libs/*:$LOGGER" "$@"`,
  ),
  '/opt/kafka/bin/kafka-topics.sh': script('exec /opt/kafka/bin/jvm org.apache.kafka.tools.TopicCommand "$@"'),
  '/opt/kafka/bin/kafka-metadata-quorum.sh': script(
    'exec /opt/kafka/bin/jvm org.apache.kafka.tools.MetadataQuorumCommand "$@"',
  ),
  '/etc/kafka/docker/run': script(
    'setup=$(/opt/kafka/bin/jvm kafka.docker.KafkaDockerWrapper setup -D /etc/kafka/docker -M /mnt/shared/config -F /opt/kafka/config 2>&1) ||',
    '  [[ $setup == *"already formatted"* ]] || { echo "$setup"; exit 1; }',
    'LOGGER=/opt/kafka/logger.jar exec /opt/kafka/bin/jvm -Xlog:gc:file=/opt/kafka/logs/gc.log \\',
    '  -Dlog4j2.configurationFile=/opt/kafka/config/log4j2.yaml kafka.Kafka /opt/kafka/config/server.properties',
  ),
  '/opt/kafka/config/.keep': '',
  '/opt/kafka/logs/.keep': '',
};

/** Pushes `apache/kafka:VERSION`, and `example.com/kafka:VERSION`, which is that image as it is to any user but its own. */
export async function pushKafka(...versions: string[]) {
  const files = {
    '/opt/java': await javaRuntime(),
    '/opt/kafka/logger.jar': await loggerJar(),
    '/bin/bash': '/bin/bash',
  };
  const base = 'example.com/kafka:base';
  await pushImage(base, { files, texts: SCRIPTS, shell: true, user: 1000, env: { PATH: '/opt/java/bin:/bin' } });
  for (const version of versions) {
    const from = `example.com/kafka:${version}`;
    await pushImage(from, { from: base, files: { '/opt/kafka/libs': await jarsOf(version) } });
    await pushImage(`apache/kafka:${version}`, { from, writable: ['/opt/kafka/config', '/opt/kafka/logs'] });
  }
}

export async function pushExporter() {
  await pushImage('example.com/exporter:1', {
    files: { '/agent.jar': await agentJar() },
    shell: true,
    env: { PATH: '/bin' },
  });
}
