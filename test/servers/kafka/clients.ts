// Kafka's own tools, as its clients. They run beside the test, and find the pods by the cluster's DNS.
import { randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { afterAll, expect } from 'vitest';
import { javaRuntime } from '../java.ts';
import { startProcess } from '../support.ts';
import { jarsOf, THRIFT, VERSIONS } from './images.ts';
import type { Site } from './site.ts';

export const CONFIGS = 'kafka.admin.ConfigCommand';
export const CONSUMER = 'consumer.ConsoleConsumer';

const java = [`${await javaRuntime()}/bin/java`, ...THRIFT, '-Xmx256m', '-XX:+UseSerialGC'];
const classPath = `${await jarsOf(VERSIONS.newer)}/*`;
const started = [];
afterAll(() => Promise.all(started.map((one) => one.stop('SIGKILL'))));

export async function fileWith(...lines: string[]) {
  const file = path.join(tmpdir(), randomUUID());
  await writeFile(file, lines.join('\n'));
  return file;
}

export function startTool(name: string, args: string, ...options: string[]) {
  const main = name.startsWith('kafka.') ? name : `org.apache.kafka.tools.${name}`;
  started.push(startProcess([...java, ...options, '-cp', classPath, main, ...args.split(' ')]));
  return started.at(-1);
}

export async function tool(name: string, args: string, ...options: string[]) {
  const client = startTool(name, args, ...options);
  expect(await client.exited, client.output).toBe(0);
  return client.output;
}

/** What VerifiableProducer has reported. */
export const eventsOf = ({ output }, name: string) =>
  output
    .split('\n')
    .filter((line) => line.includes(`"name":"${name}"`) && line.endsWith('}'))
    .map((line) => JSON.parse(line));

async function login(address: string, ca: string, ...settings: string[]) {
  const trust = ['ssl.truststore.type=PEM', `ssl.truststore.location=${await fileWith(ca)}`];
  // Unlike a producer with default settings, VerifiableProducer does not retry when a leader moves.
  const persistence = ['retries=2147483647', 'enable.idempotence=true', 'delivery.timeout.ms=600000'];
  return `--bootstrap-server ${address} --command-config ${await fileWith(...trust, ...persistence, ...settings)}`;
}

export const caOf = async (site: Site) => (await site.get('ConfigMap', 'events-kafka-ca')).data['ca.crt'];

/** These three give a tool's flags, from what the operator has published. */
export async function byPassword(site: Site, user: string, address: string, ca: string) {
  const [username, password] = await Promise.all(
    ['username', 'password'].map((key) => site.textIn(`${user}-kafka-user`, key)),
  );
  const module = `org.apache.kafka.common.security.scram.ScramLoginModule required username="${username}" password="${password}";`;
  return login(address, ca, 'security.protocol=SASL_SSL', 'sasl.mechanism=SCRAM-SHA-512', `sasl.jaas.config=${module}`);
}

export const byKeystore = async (keystore: string, address: string, ca: string) =>
  login(
    address,
    ca,
    'security.protocol=SSL',
    'ssl.keystore.type=PEM',
    `ssl.keystore.location=${await fileWith(keystore)}`,
  );

export const nodePortOf = ({ namespace }: Site) => `events-0.events-brokers.${namespace}.svc:9091`;

export const asNode = async (site: Site) =>
  byKeystore(await site.textIn('events-kafka-certificates', 'node.pem'), nodePortOf(site), await caOf(site));
