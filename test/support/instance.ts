import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';

// A process whose parent was killed would otherwise serve for ever.
const EXIT_WITH_PARENT = 'data:text/javascript,process.stdin.on("end",()=>process.exit(1)).resume()';

export type Instance = Awaited<ReturnType<typeof startInstance>>;

/** Runs a built function on a free loopback port, and resolves once it listens. */
export async function startInstance(
  bundle: string,
  env: Record<string, string>,
  { flags = [], args = [], onLine }: { flags?: string[]; args?: string[]; onLine?: (line: string) => void } = {},
) {
  const child = spawn(process.execPath, [...flags, '--import', EXIT_WITH_PARENT, bundle, ...args], {
    env: { HOST: '127.0.0.1', PORT: '0', ...env },
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const exited = once(child, 'exit');
  const lines = createInterface({ input: child.stdout });
  const [first] = await Promise.race([once(lines, 'line'), exited]);
  const port = /Listening on port (\d+)/.exec(first)?.[1];
  if (!port) throw new Error(`${bundle} did not start: ${first}`);
  if (onLine) lines.on('line', onLine);
  return {
    url: `http://127.0.0.1:${port}`,
    pid: child.pid as number,
    exited,
    async stop(signal: NodeJS.Signals = 'SIGKILL') {
      child.kill(signal);
      await exited;
    },
  };
}
