// The files that `stillpoint dev` runs: functions and their samples.
import { existsSync, readdirSync, statSync } from 'node:fs';
import path from 'node:path';
import { functionEntry } from '../../files/bundling.ts';
import { LoadError, type LoadedFunction, loadFunction } from '../../files/load-function.ts';
import { type Manifest, readManifests } from '../../files/read-manifests.ts';
import { UsageError } from '../../kube/errors.ts';

const isFolder = (name: string): boolean => statSync(name, { throwIfNoEntry: false })?.isDirectory() ?? false;
const isFunctionFolder = (name: string): boolean => existsSync(path.join(name, 'index.ts'));

const contentsOf = (name: string): string[] =>
  isFolder(name)
    ? readdirSync(name)
        .map((entry) => path.join(name, entry))
        .sort()
    : [];

/** Each name is a function's file, a folder with an index.ts, or a folder of such folders. */
function functionFiles(names: readonly string[]): string[] {
  const found = names.flatMap((name) => {
    if (!isFolder(name) || isFunctionFolder(name)) return name;
    const folders = contentsOf(name).filter((entry) => isFolder(entry) && isFunctionFolder(entry));
    if (folders.length === 0) throw new UsageError(`There is no index.ts in ${name}, nor in the folders inside it.`);
    return folders;
  });
  return [...new Set(found.map((name) => path.relative('', functionEntry(name))))];
}

/** Where the samples are if no `-f` names others. They need not exist. */
const samplesBeside = (files: readonly string[]): string[] => [
  ...new Set(files.map((file) => path.join(path.dirname(file), 'sample.yaml'))),
];

function stampOf(name: string): string {
  const stats = statSync(name, { throwIfNoEntry: false });
  return `${stats?.ino} ${stats?.size} ${stats?.mtimeMs}`;
}

export interface Loaded {
  modules: LoadedFunction[];
  samples: Manifest[];
}

export class Project {
  readonly files: string[];
  readonly #named: readonly string[];
  readonly #withSamplesBeside: boolean;
  readonly #sources = new Map<string, string[]>();
  #stamps = new Map<string, string>();
  #standardInput?: Promise<Manifest[]>;

  /** @param samples What `-f` named. With none, each function's sample.yaml is taken if `beside` allows. */
  constructor(names: readonly string[], samples: readonly string[], beside: boolean) {
    this.files = functionFiles(names);
    this.#named = samples;
    this.#withSamplesBeside = beside && samples.length === 0;
  }

  /**
   * Whether anything was saved since `load` began. It is polled, because editors save by renaming, files may not exist
   * yet, and some mounts send no notifications.
   */
  hasChanged(): boolean {
    return [...this.#stamps].some(([name, stamp]) => stampOf(name) !== stamp);
  }

  get #watched(): string[] {
    const samples = this.#sampleNames.filter((name) => name !== '-').flatMap((name) => [name, ...contentsOf(name)]);
    return [...this.files, ...[...this.#sources.values()].flat(), ...samples].map((name) => path.resolve(name));
  }

  async load(): Promise<Loaded> {
    const before = new Map(this.#watched.map((name) => [name, stampOf(name)]));
    this.#stamps = before;
    return this.#load().finally(() => {
      this.#stamps = new Map(this.#watched.map((name) => [name, before.get(name) ?? stampOf(name)]));
    });
  }

  async #load(): Promise<Loaded> {
    const modules: LoadedFunction[] = [];
    for (const file of this.files) modules.push(await this.#loadFunction(file));
    const present = this.#sampleNames.filter((name) => !this.#withSamplesBeside || existsSync(name));
    const samples = await Promise.all(present.map((name) => this.#read(name)));
    return { modules, samples: samples.flat() };
  }

  get #sampleNames(): readonly string[] {
    return this.#withSamplesBeside ? samplesBeside(this.files) : this.#named;
  }

  #read(name: string): Promise<Manifest[]> {
    if (name !== '-') return readManifests([name]);
    this.#standardInput ??= readManifests([name]);
    return this.#standardInput;
  }

  async #loadFunction(file: string): Promise<LoadedFunction> {
    try {
      const loaded = await loadFunction(file);
      this.#sources.set(file, loaded.sources);
      return loaded;
    } catch (error) {
      // With their folders, since the cure may be a file that does not exist yet.
      const broken =
        error instanceof LoadError ? error.sources.flatMap((source) => [source, path.dirname(source)]) : [];
      this.#sources.set(file, [...new Set([...(this.#sources.get(file) ?? []), ...broken])]);
      throw error;
    }
  }
}
