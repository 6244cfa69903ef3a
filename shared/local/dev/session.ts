// One run of `stillpoint dev`: load, wait until all is still, say so, and start again at the next change.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { OperatorDefinition } from '../../definition/operator.ts';
import { UsageError } from '../../kube/errors.ts';
import { toSelector } from '../../kube/labels.ts';
import { describe, objectKey, refOf } from '../../kube/objects.ts';
import { LocalRuntime, type LocalTarget } from '../runtime.ts';
import { markAllReady } from '../simulate.ts';
import type { Site } from '../sites.ts';
import { type DevResult, verdictOn } from '../verdict.ts';
import type { Printer } from './printer.ts';
import type { Loaded, Project } from './project.ts';
import { Samples } from './samples.ts';

export interface SessionOptions {
  project: Project;
  site: Site;
  printer: Printer;
  simulateReady: boolean;
  target?: LocalTarget;
  /** The command with which to look at what these operators work on. */
  kubectl(operators: readonly OperatorDefinition[]): string;
}

type Standing = DevResult & { name: string; isSample: boolean };

const POLL_MS = 200;
const ONCE_TIMEOUT_MS = 120_000;
/** Room for the first few retries, or for a short `requeueAfter`. */
const ONCE_GRACE_MS = 10_000;

export class DevSession {
  readonly #options: SessionOptions;
  readonly #runtime: LocalRuntime;
  readonly #samples: Samples;
  #news = new AbortController();

  constructor(options: SessionOptions) {
    const { site, printer, target } = options;
    this.#options = options;
    this.#samples = new Samples(site, (line) => printer.say(`applied ${line}`));
    this.#runtime = new LocalRuntime(site, {
      target,
      scheduledSweeps: true,
      log: printer.log,
      onLoss: (event, answer) => printer.loss(event, answer),
      onActivity: () => this.#news.abort(),
    });
  }

  /** Ends when all is still. Throws unless every sample is Synced by then. */
  async runOnce(loaded: Loaded): Promise<void> {
    await this.#install(loaded);
    const timeout = AbortSignal.timeout(ONCE_TIMEOUT_MS);
    let graceEnds: number | undefined;
    for (;;) {
      if (!(await this.#settle(timeout))) {
        throw new UsageError(`Not still after ${ONCE_TIMEOUT_MS / 1000} s. ${this.#runtime.describeWork()}`);
      }
      graceEnds ??= Date.now() + ONCE_GRACE_MS;
      const standings = await this.#standings();
      const failing = standings.filter(({ isSample, isSynced, isLooping }) => isSample && (!isSynced || isLooping));
      if (failing.length === 0) return this.#sayStill(standings);
      if (Date.now() > graceEnds || !failing.every(({ mayMend }) => mayMend)) throw this.#failure(failing);
      await sleep(POLL_MS);
    }
  }

  /** Never ends, and no error ends it. */
  async runForEver(loaded: Loaded | undefined): Promise<never> {
    const { project, printer } = this.#options;
    let saved = new AbortController();
    setInterval(() => {
      if (!project.hasChanged()) return;
      saved.abort();
      this.#news.abort();
    }, POLL_MS);
    if (loaded) await this.#install(loaded).catch(printer.error);
    for (;;) {
      saved = new AbortController();
      if (project.hasChanged()) await this.#reload().catch(printer.error);
      await this.#report(saved.signal).catch(printer.error);
      if (!saved.signal.aborted && !this.#news.signal.aborted) await once(this.#news.signal, 'abort');
    }
  }

  stop(): Promise<void> {
    return this.#runtime.stop();
  }

  async #reload(): Promise<void> {
    const { project, printer } = this.#options;
    const loaded = await project.load();
    printer.say(`reloaded ${project.files.join(', ')}`);
    await this.#install(loaded);
  }

  async #report(saved: AbortSignal): Promise<void> {
    const { kubectl } = this.#options;
    const isStill = await this.#settle(saved).finally(() => {
      this.#news = new AbortController();
    });
    const { operators } = this.#runtime;
    if (isStill && operators.length > 0) this.#sayStill(await this.#standings(), kubectl(operators));
  }

  #sayStill(standings: Standing[], kubectl?: string): void {
    this.#options.printer.still(this.#runtime.functions.length > 0 ? standings : undefined, kubectl);
  }

  async #install({ modules, samples }: Loaded): Promise<void> {
    this.#options.printer.forgetFailures();
    await this.#samples.applyCrds(samples);
    const warnings = await this.#runtime.deploy(
      modules.map(({ operator }) => operator),
      new Map(modules.map(({ operator, build }) => [operator.name, build])),
    );
    for (const warning of warnings) this.#options.printer.warn(warning);
    await this.#samples.apply(samples);
    // Nothing else would tell a function of a parent whose kind cannot be watched.
    if (warnings.length > 0) await this.#runtime.sweep();
  }

  async #settle(signal: AbortSignal): Promise<boolean> {
    const { site, printer, simulateReady } = this.#options;
    while (await this.#runtime.settle(signal)) {
      const marked = simulateReady ? await markAllReady(site.client) : [];
      if (marked.length === 0) return true;
      for (const object of marked) printer.say(`simulated: ${describe(refOf(object))} is ready, though nothing runs`);
    }
    return false;
  }

  async #standings(): Promise<Standing[]> {
    const { client, watchNamespaces: [namespace] = [] } = this.#options.site;
    const samples = new Set(this.#samples.refs.map(objectKey));
    const lists = this.#runtime.functions.map(async (fn) => {
      const selector = fn.resource.own ? undefined : toSelector(fn.resource.labels);
      return (await client.list(fn.resource, { namespace, selector })).map((parent) => {
        const ref = refOf(parent);
        return { ...verdictOn(fn, parent), name: describe(ref), isSample: samples.has(objectKey(ref)) };
      });
    });
    return (await Promise.all(lists)).flat();
  }

  #failure(failing: Standing[]): UsageError {
    const { site, simulateReady } = this.#options;
    const lines = failing.map(({ name, text }) => `${name} is ${text}`);
    const mayWaitForPods = site.embedded && !simulateReady && failing.some(({ text }) => text.includes('(Waiting)'));
    if (mayWaitForPods) lines.push('No pod runs in this cluster. Add --simulate-ready to go past waits for readiness.');
    return new UsageError(lines.join('\n'));
  }
}
