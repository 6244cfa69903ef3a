// The entry of a built bundle.
import type { FunctionDefinition } from '../definition/definition.ts';
import { UsageError } from '../kube/errors.ts';
import { isOutsideProduction, standBy } from './standby.ts';
import { type StartOptions, start } from './start.ts';

export function main(
  functions: FunctionDefinition | readonly FunctionDefinition[],
  options: StartOptions,
): Promise<void> {
  const { env } = process;
  return reporting(isOutsideProduction(env) ? standBy(options.name, env) : start(functions, env, options));
}

/** A mistake in the settings gets one line, and no stack. */
export async function reporting(running: Promise<void>): Promise<void> {
  try {
    await running;
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    console.error(`error: ${error.message}`);
    process.exitCode = 1;
  }
}
