// The entry of a built bundle.
import type { FunctionDefinition } from '../definition/definition.ts';
import { UsageError } from '../kube/errors.ts';
import { isOutsideProduction, standBy } from './standby.ts';
import { type StartOptions, start } from './start.ts';

export async function main(
  functions: FunctionDefinition | readonly FunctionDefinition[],
  options: StartOptions,
): Promise<void> {
  try {
    if (isOutsideProduction(process.env)) await standBy(options.name, process.env);
    else await start(functions, process.env, options);
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    console.error(`error: ${error.message}`);
    process.exitCode = 1;
  }
}
