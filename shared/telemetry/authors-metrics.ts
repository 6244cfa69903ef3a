// An author's own metrics are those in prom-client's default registry. We do not depend on that package: where the
// author's code has it, the bundler makes it announce its registry.

interface Registry {
  metrics(): Promise<string>;
}

const KEY = 'stillpoint.registries';

/** Goes at the end of prom-client's main module. Packages may bring several copies. */
export const ANNOUNCEMENT = `(globalThis[Symbol.for('${KEY}')] ??= []).push(exports.register);`;

/** In Prometheus' text format. A `collect` that throws costs only the metrics of its registry. */
export async function authorsMetrics(onError: (error: unknown) => void): Promise<string> {
  const registries = (globalThis as Record<symbol, Registry[] | undefined>)[Symbol.for(KEY)] ?? [];
  const texts = await Promise.all(registries.map((registry) => registry.metrics().catch(onError)));
  return texts.map((text) => text ?? '').join('');
}
