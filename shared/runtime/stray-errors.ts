// A promise that nothing awaits, an 'error' event that nothing hears, a throw in a timer. Each would end the process,
// and again at every start, so one parent would stop all the others.
import { isSecret } from '../apply/secrets.ts';
import type { OperatorDefinition } from '../definition/operator.ts';
import { framesOf, messageOf } from '../kube/errors.ts';
import type { Log } from '../telemetry/log.ts';

export function seesSecrets({ functions, webhooks, settings }: OperatorDefinition): boolean {
  const kinds = [
    ...functions.flatMap(({ resource, owns, reads }) => [resource, ...owns, ...reads]),
    ...webhooks.map(({ resource }) => resource),
  ];
  return kinds.some(isSecret) || Object.keys({ ...settings.env, ...settings.secrets }).length > 0;
}

/** Logs such errors from here on. If `serve` itself fails, that ends the process as ever. */
export async function outlivingStrayErrors(hasSecrets: boolean, log: Log, serve: () => Promise<void>): Promise<void> {
  const reporter = (what: string) => (error: unknown) => {
    // There is no telling which reconcile it came from, and so which values to hide.
    const words = hasSecrets ? withoutMessage(error) : messageOf(error);
    log({ level: 'error', message: `${what}: ${words}`, stack: framesOf(error) });
  };
  const onException = reporter('An error was thrown and nothing caught it');
  process.on('unhandledRejection', reporter('A promise failed and nothing awaited it'));
  process.on('uncaughtException', onException);
  // Or a log that nobody reads any more would fail, and be told so, for ever.
  process.stdout.on('error', () => {});
  try {
    await serve();
  } catch (error) {
    process.off('uncaughtException', onException);
    throw error;
  }
}

function withoutMessage(error: unknown): string {
  const { code = '' } = (error ?? {}) as { code?: unknown };
  const systemCode = /^E[A-Z_]+$/.test(String(code)) ? `${code}; ` : '';
  return `${systemCode}its message is left out, as it may hold a Secret's value`;
}
