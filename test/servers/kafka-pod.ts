// Stands in for the apache/kafka image: the same paths under a folder, and the same Java classes behind them.
import { mkdir, rm, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { cacheFolder } from '../../shared/local/cluster/cache.ts';
import { environmentOf, expand, fieldOf, isListening, startProcess } from './support.ts';

export interface Site {
  folder: string;
  /** The java command, with Kafka on its class path and the cluster's DNS names in its hosts file. */
  java: string[];
  /** What the server has on its class path. The tools lack the logger, and so are quiet. */
  serverClassPath: string;
}

const IMAGE_PATHS = /\/(etc\/kafka|etc\/rack|opt\/kafka|var\/lib\/kafka|mnt\/shared|mnt\/metrics|tmp)\b/g;
// It holds the metrics agent, and may be under /tmp.
const CACHE = cacheFolder('');

export class KafkaPod {
  object;
  server;
  readonly address: string;
  readonly #root: string;
  readonly #site: Site;

  constructor(site: Site, name: string, address: string) {
    this.#site = site;
    this.#root = path.join(site.folder, name);
    this.address = address;
  }

  get #container() {
    return this.object.spec.containers[0];
  }

  /** As a new container would: everything but the data volume is fresh. */
  async start(object, secrets = []) {
    this.object = object;
    for (const folder of ['/tmp', '/opt/kafka', '/mnt'])
      await rm(this.#root + folder, { recursive: true, force: true });
    await this.#installImage();
    for (const container of [...(object.spec.initContainers ?? []), this.#container])
      await this.#mount(container, secrets);
    for (const init of object.spec.initContainers ?? []) await this.#exec(init, init.command).exited;
    this.server = this.#exec(this.#container, this.#container.command);
  }

  /** Leaves the volume as an earlier release of Kafka would have. */
  async formatAsController(clusterId: string, release: string) {
    const settings = [
      'process.roles=controller',
      'node.id=9000',
      `log.dirs=${this.#root}/var/lib/kafka/data/log`,
      `listeners=CONTROLLER://${this.address}:9093`,
      'controller.listener.names=CONTROLLER',
      `controller.quorum.voters=9000@${this.address}:9093`,
    ];
    await this.#write('/format.properties', settings.join('\n'));
    const args = ['format', '-t', clusterId, '-r', release, '-c', `${this.#root}/format.properties`];
    const tool = startProcess([...this.#site.java, 'kafka.tools.StorageTool', ...args]);
    if ((await tool.exited) !== 0) throw new Error(tool.output);
  }

  hasStarted() {
    return isListening(this.address, this.#container.startupProbe.tcpSocket.port);
  }

  /** With `afresh`, as it would run once its last pass is a minute old. */
  async probe({ afresh = false } = {}) {
    if (afresh) await startProcess(['touch', '-c', '-d', '2 minutes ago', `${this.#root}/tmp/in-sync`]).exited;
    const probe = this.#exec(this.#container, this.#container.readinessProbe.exec.command);
    return { ready: (await probe.exited) === 0, output: probe.output };
  }

  /** Changes addresses and paths, and gives a probe's tool the time that a busy machine needs. */
  #relocate(text: string) {
    return text
      .replace(IMAGE_PATHS, (found, _, at) => (text.startsWith(CACHE, at) ? found : this.#root + found))
      .replaceAll('localhost', this.address)
      .replace(/(?<=\.jar=)/, `${this.address}:`)
      .replace('timeout 40', 'timeout 400')
      .replaceAll('://:', `://${this.address}:`);
  }

  #exec(container, command: string[]) {
    const env = environmentOf(this.object, container);
    const relocated = Object.entries(env).map(([name, value]) => [name, this.#relocate(value)]);
    return startProcess(
      command.map((word) => this.#relocate(expand(word, env))),
      Object.fromEntries(relocated),
    );
  }

  async #write(file: string, content: string) {
    await mkdir(path.dirname(this.#root + file), { recursive: true });
    await writeFile(this.#root + file, content, { mode: 0o755 });
  }

  async #mount({ volumeMounts }, secrets) {
    for (const { name, mountPath } of volumeMounts) {
      const { downwardAPI, secret } = this.object.spec.volumes.find((volume) => volume.name === name);
      const { data = {} } = secrets.find(({ metadata }) => metadata.name === secret?.secretName) ?? {};
      const files = [
        ...(downwardAPI?.items ?? []).map(({ path, fieldRef }) => [path, fieldOf(this.object, fieldRef)]),
        ...Object.entries(data).map(([key, value]) => [key, atob(value)]),
      ];
      if (files.length === 0) await mkdir(`${this.#root}${mountPath}/lost+found`, { recursive: true });
      for (const [file, text] of files)
        await this.#write(`${mountPath}/${file}`, file.endsWith('.properties') ? this.#relocate(text) : text);
    }
  }

  async #installImage() {
    const root = this.#root;
    const java = `${this.#site.java.map((word) => `'${word}'`).join(' ')} $KAFKA_HEAP_OPTS $KAFKA_JVM_PERFORMANCE_OPTS`;
    const script = (file, ...lines) => this.#write(file, ['#!/usr/bin/env bash', 'set -e', ...lines].join('\n'));
    await script('/opt/kafka/bin/kafka-topics.sh', `exec ${java} org.apache.kafka.tools.TopicCommand "$@"`);
    await script(
      '/opt/kafka/bin/kafka-metadata-quorum.sh',
      `exec ${java} org.apache.kafka.tools.MetadataQuorumCommand "$@"`,
    );
    await script(
      '/etc/kafka/docker/run',
      `mkdir -p '${root}/opt/kafka/config' '${root}/tmp'`,
      `setup=$(${java} kafka.docker.KafkaDockerWrapper setup -D '${root}/etc/kafka/docker' \\`,
      `  -M '${root}/mnt/shared/config' -F '${root}/opt/kafka/config' 2>&1) ||`,
      '  [[ $setup == *"already formatted"* ]] || { echo "$setup"; exit 1; }',
      `exec ${java} -cp '${this.#site.serverClassPath}' -Dlog4j2.configurationFile='${root}/opt/kafka/config/log4j2.yaml' \\`,
      `  $KAFKA_OPTS kafka.Kafka '${root}/opt/kafka/config/server.properties'`,
    );
  }
}
